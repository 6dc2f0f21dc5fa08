- name: vectors
  provider: embedded
  target: Xenova/all-MiniLM-L6-v2
- name: writer
  provider: embedded
  target: HuggingFaceTB/SmolLM2-135M-Instruct
  settings: {temperature: 0, max_tokens: 120}
