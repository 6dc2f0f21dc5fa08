"""Claude, direct and on Vertex AI."""
