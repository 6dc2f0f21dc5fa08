"""Gemini and Gemma on Vertex AI and the Gemini API."""
