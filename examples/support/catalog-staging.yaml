# As prod, in a project of its own and on cheaper models.
extends: base.yaml
providers:
  vertex:
    opts: {project: acme-support-staging}
models:
  - {name: vertex-fast, provider: vertex, target: gemini-3.5-flash-lite}
  - {name: openai-reasoning, provider: openai, target: gpt-5.6-terra, timeout: 120}
