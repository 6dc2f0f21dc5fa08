"""A small model in your own process, on mistral.rs."""
