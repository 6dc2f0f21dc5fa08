# A small model in this process: no key and no server. DEV_MODEL may name another, or a folder.
providers: [embedded]
models:
  - name: fast
    provider: embedded
    target: ${DEV_MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
    # ADK transfers through a tool, and this model's own chat template has no place for tools.
    opts: {chat_template: tool_chat.jinja}
    owner: support
    settings: {temperature: 0, max_tokens: "${DEV_MAX_TOKENS:-128}"}
    price: {input: 0, output: 0}
  - {name: reasoning, alias: fast}
