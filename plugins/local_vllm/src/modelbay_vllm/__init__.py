"""vLLM and other model servers that you run."""
