"""The interface of scripted, LLM and human players, and the dataset row of one turn."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Turn:
    """One agent's input on one step."""

    agent: int
    """The index into `VectorEnv.agents`."""
    step: int
    """The zero-based step index within the episode."""
    obs: NDArray[Any]  # observation_space.shape
    action_mask: NDArray[np.bool_]  # [A]
    inbox: dict[int, str]
    """The other agents' messages of the previous step, by sender index; only those that sent."""
    description: str = ""
    """The observation and the legal actions as text, if the env has a text interface."""


@dataclass(frozen=True)
class Decision:
    """One agent's output on one step.

    Args:
        action: The index of a legal action.
        message: The sentence that the other agents receive on the next step, or None.
        belief: The agent's private description of the state, or None.
        invalid: Whether `action` is a fallback for a reply that could not be parsed.
    """

    action: int
    message: str | None = None
    belief: str | None = None
    invalid: bool = False


class Player(Protocol):
    """Controls one agent for one episode, in an env with `num_envs == 1`.

    Each episode has a new env and a new team, created before the env's first `reset`.
    """

    def act(self, turn: Turn) -> Decision:
        """Selects an action.

        Args:
            turn: The agent's observation, action mask and inbox.

        Returns:
            An action that `turn.action_mask` allows, with an optional message and belief.
        """
        ...


@dataclass(frozen=True)
class Row:
    """One row of a dataset, before its sentences are embedded."""

    key: tuple[int, ...]
    """The key field codes from `VectorEnv.compute_keys`, with NULL for a missing value."""
    message: str | None = None
    belief: str | None = None
    action: int | None = None
    """None matches any action."""
    agent: int | None = None
    episode: int | None = None
    step: int | None = None
    invalid: bool = False
    observation: NDArray[np.float32] | None = None
    """The flattened observation; stored only for an env without key fields."""
