# A small model in this process: no key and no server. SERVICE_MODEL may name another, or a folder.
providers: [embedded]
plugins:
  budget:
    opts:
      file: ${SERVICE_DATA:-data}/spend.db
      budgets:
        - {per: "tag:customer", usd: "${CUSTOMER_USD:-0.05}", period: day}
        - {per: owner, usd: 100, period: month}
models:
  - name: support
    provider: embedded
    target: ${SERVICE_MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
    # This model's own chat template has no place for tools.
    opts: {chat_template: chat.jinja}
    owner: support
    settings: {temperature: 0, max_tokens: "${SERVICE_MAX_TOKENS:-128}"}
    # What the service charges for it, in dollars per million tokens.
    price: {input: 1, output: 5}
