# Works with no key: the first call downloads a small model (270 MB) and runs it in this process.
# It is enough to try modelbay with, and too small to trust. Point `fast` at a real model when you have one.
- name: fast
  provider: embedded
  target: HuggingFaceTB/SmolLM2-135M-Instruct
  settings: {temperature: 0, max_tokens: 256}
