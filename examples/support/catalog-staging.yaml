# As prod, in a project of its own and on cheaper models.
providers:
  vertex:
    opts:
      project: acme-support-staging
      location: global
      credentials: env:VERTEX_CREDENTIALS
  openai:
    opts:
      api_key: env:OPENAI_API_KEY
models:
  # The names that the agents use.
  - {name: fast, fallback: [vertex-fast, openai-fast], owner: support}
  - {name: reasoning, fallback: [vertex-reasoning, openai-reasoning], owner: support}

  - {name: vertex-fast, provider: vertex, target: gemini-2.5-flash-lite, timeout: 30}
  - {name: vertex-reasoning, provider: vertex, target: gemini-2.5-flash, timeout: 120}
  - {name: openai-fast, provider: openai, target: gpt-4.1-mini, timeout: 30}
  - {name: openai-reasoning, provider: openai, target: gpt-5-mini, timeout: 120}
