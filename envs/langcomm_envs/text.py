"""The natural-language interface through which LLM, scripted and human players act in an env."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class TextInterface(ABC):
    """Describes an env in English. Set `action_names`, and implement `rules` and `observation`.

    No method reads the env's state, so a text player has no more information than a policy
    network that controls the same agent.
    """

    action_names: Sequence[str]
    """One lower-case name per action index, as a player writes it."""
    idle_action: int = 0
    """The index of the action that is closest to a no-op."""

    @abstractmethod
    def rules(self, agent: int) -> str:
        """Describes the agent's role and the env's rules, with no strategy.

        Args:
            agent: An index into `VectorEnv.agents`.

        Returns:
            The text that a player receives before its first step.
        """

    @abstractmethod
    def observation(self, agent: int, obs: NDArray[Any]) -> str:
        """Describes one observation.

        Args:
            agent: An index into `VectorEnv.agents`.
            obs: The agent's observation, of shape `VectorEnv.observation_space.shape`.

        Returns:
            Text with all the information in `obs`, and no other.
        """

    def legal_actions(self, action_mask: NDArray[np.bool_]) -> list[str]:
        """Returns the names of the actions that one agent's `action_mask`, [A], allows."""
        return [self.action_names[action] for action in np.flatnonzero(action_mask).tolist()]

    def describe(self, agent: int, obs: NDArray[Any], action_mask: NDArray[np.bool_]) -> str:
        """Returns the text of `observation`, followed by a line that lists the legal actions."""
        legal_names = ", ".join(self.legal_actions(action_mask))
        return f"{self.observation(agent, obs)}\nLegal actions: {legal_names}."

    def harmless_action(self, action_mask: NDArray[np.bool_]) -> int:
        """Selects the fallback for a player whose response has no valid action.

        Args:
            action_mask: One agent's legal actions, [A].

        Returns:
            `idle_action` if it is legal, otherwise the lowest legal action index.
        """
        return self.idle_action if action_mask[self.idle_action] else int(action_mask.argmax())


def join_items(items: Sequence[object]) -> str:
    """Joins one or more `items` as "a, b and c"."""
    *leading, last = map(str, items)
    return f"{', '.join(leading)} and {last}" if leading else last
