# What the environments share. Each catalog extends this, and states only what differs.
providers:
  vertex:
    opts:
      location: global
      credentials: env:VERTEX_CREDENTIALS
    timeout: 30
  openai:
    opts:
      api_key: env:OPENAI_API_KEY
    timeout: 30
models:
  # The names that the agents use.
  - {name: fast, fallback: [vertex-fast, openai-fast], owner: support}
  - {name: reasoning, fallback: [vertex-reasoning, openai-reasoning], owner: support}

  - {name: vertex-fast, provider: vertex, target: gemini-3.5-flash}
  - {name: vertex-reasoning, provider: vertex, target: gemini-3.8-flash, timeout: 120}
  - {name: openai-fast, provider: openai, target: gpt-5.6-luna}
  - {name: openai-reasoning, provider: openai, target: gpt-5.6-sol, timeout: 120}
