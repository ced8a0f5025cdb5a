"""Signal's settings and symbols. An observation is a one-hot symbol and a last-step flag."""

from pydantic import Field

from langcomm_envs.config import EnvConfig

SYMBOLS = ("circle", "square", "triangle", "star")
AGENTS = ("alice", "bob")


class SignalSettings(EnvConfig):
    """`max_steps` is at least 2, because a message is delivered one step after it is sent."""

    max_steps: int = Field(2, ge=2, le=100)
