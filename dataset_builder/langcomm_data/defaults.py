"""Defaults and limits, in a module without imports so that `--help` starts quickly."""

EMBEDDER = "hf:sentence-transformers/all-MiniLM-L6-v2"
DIMENSIONS = 256
"""The embedding dimension requested from OpenAI's text-embedding-3 models, as in the papers."""
CONCURRENCY = 8
MEMORY = 4
"""The number of previous steps in a prompt."""
CORRECTIONS = 2
"""The number of additional attempts after an invalid reply."""
RETRIES = 5
"""The number of retries after a 429, a 5xx or a connection error; about 15 s of total backoff."""
TIMEOUT = 600
"""Seconds per request."""
MAX_SITUATIONS = 1000
"""The number of situations that a chat model describes, at one request each."""

MAX_EPISODES = 100_000
MAX_CONCURRENCY = 256
MAX_ROWS = 1_000_000
MAX_TABLE_BYTES = 2**30
