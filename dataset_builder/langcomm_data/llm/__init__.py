"""Text players (LLM and human), the OpenAI client, and dataset collection."""
