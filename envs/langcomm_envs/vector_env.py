"""The interface of every env: B envs of N agents each, stepped as one batch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, flatdim
from numpy.typing import NDArray

from langcomm_envs.errors import InputError
from langcomm_envs.keys import KeyField
from langcomm_envs.text import TextInterface


@dataclass(frozen=True)
class View:
    """The inputs from which the agents select their actions at one step."""

    obs: NDArray[Any]  # [B, N, *observation_space.shape]
    action_mask: NDArray[np.bool_]  # [B, N, A]; never all False
    alive: NDArray[np.bool_]  # [B, N]; False for an agent that is done before its episode ends


@dataclass(frozen=True)
class Step:
    """The result of one step. The caller owns its arrays: later steps do not mutate them."""

    view: View
    """The next view. For an env whose episode ended, it is the first view of the next episode."""
    final: View
    """The view before any automatic reset. It is the same object as `view` if no episode ended."""
    rewards: NDArray[np.float32]  # [B, N]
    terminated: NDArray[np.bool_]  # [B]
    truncated: NDArray[np.bool_]  # [B]; never set together with `terminated`
    success: NDArray[np.bool_] | None  # [B]; None if the env has no success criterion
    events: Mapping[str, NDArray[np.float32]]  # each [B, N], keyed by `VectorEnv.event_names`


class VectorEnv(ABC):
    """A batch of independent envs, each of which resets automatically when its episode ends."""

    name: str
    """The value of the `env` setting."""
    settings: Mapping[str, Any]
    """The complete `env_config`, including defaults, as JSON values."""
    num_envs: int
    agents: tuple[str, ...]
    observation_space: Box
    """The observation space of one agent."""
    action_space: Discrete | Box
    """The action space of one agent.

    A Box is flat with bounds -1 and 1, and the action mask marks the dimensions that an agent uses.
    """
    key_fields: tuple[KeyField, ...] = ()
    """Empty if the env has no key function; the whole observation is then the key."""
    event_names: tuple[str, ...] = ()
    """The names of the counters, per agent and step, that metrics and training rewards use."""
    training_reward: Mapping[str, float] = {"reward": 1.0}
    """The training reward's default weights on `reward`, `step` (always 1) and the events."""
    cooperative: bool = True
    """Whether agents share an objective. If False, networks and rewards default to per-agent."""
    text: TextInterface | None = None
    """None if the env has no text interface, and so supports only policy networks."""

    @abstractmethod
    def reset(self) -> View:
        """Starts a new episode in every env.

        Returns:
            The first view of each episode.
        """

    @abstractmethod
    def step(self, actions: NDArray[Any]) -> Step:
        """Steps every env, and resets those whose episode ends.

        Args:
            actions: Action indices [B, N], or continuous actions [B, N, A].

        Returns:
            The rewards, the done flags, and the views before and after the resets.
        """

    @cached_property
    def continuous(self) -> bool:
        """Whether `action_space` is a Box."""
        return isinstance(self.action_space, Box)

    @cached_property
    def action_dim(self) -> int:
        """A: the number of discrete actions, or the dimension of a continuous action."""
        return flatdim(self.action_space)

    def require_discrete(self, feature: str) -> None:
        """Raises `InputError`, naming `feature`, if the actions are continuous."""
        if self.continuous:
            raise InputError(
                f"{feature} needs discrete actions, but the action space of {self.name} is a Box."
            )

    def format_action(self, action: Any) -> str:
        """Formats one agent's `action` for display."""
        if self.continuous:
            return f"action ({', '.join(f'{component:.2f}' for component in action)})"
        return self.text.action_names[action] if self.text else f"action {action}"

    def compute_keys(self, obs: NDArray[Any]) -> NDArray[np.int64]:
        """Computes dataset lookup keys from observations, without reading the env's state.

        Args:
            obs: Single-agent observations, [M, *observation_space.shape].

        Returns:
            The codes of `key_fields`, [M, K].
        """
        return np.empty((len(obs), 0), dtype=np.int64)

    def compute_agent_keys(
        self, obs: NDArray[Any], agent_indices: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Extends `compute_keys` to a key that also depends on which agent observes.

        Args:
            obs: Single-agent observations, [M, *observation_space.shape].
            agent_indices: The observer of each, [M]; `NULL` for a row that is padding.

        Returns:
            The codes of `key_fields`, [M, K].
        """
        return self.compute_keys(obs)

    def compute_episode_metrics(
        self, totals: Mapping[str, NDArray[Any]]
    ) -> dict[str, NDArray[Any]]:
        """Computes the env-specific metrics of E episodes.

        Args:
            totals: For each of `event_names`, the sum over each episode, [E, N].

        Returns:
            For each metric name, the value in each episode, [E].
        """
        return {}

    def describe(self, view: View, env_index: int, agent_index: int) -> str:
        """Describes one agent's observation and legal actions, for a text player.

        Args:
            view: The most recent view.
            env_index: An index into the batch.
            agent_index: An index into `agents`.

        Returns:
            The description, whose last line lists the legal actions.
        """
        if self.text is None:
            raise InputError(f"{self.name} has no text interface. Attach one with `with_language`.")
        index = env_index, agent_index
        return self.text.describe(agent_index, view.obs[index], view.action_mask[index])

    def check_actions(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Returns `actions` as an array, or raises `InputError` for a wrong shape, dtype or range.

        Without the range check, a negative index would wrap around silently.
        """
        actions, shape = np.asarray(actions), (self.num_envs, len(self.agents))
        if self.continuous:
            if actions.shape != (expected_shape := (*shape, self.action_dim)):
                raise InputError(
                    f"{self.name} expects actions of shape {expected_shape}, got {actions.shape}."
                )
            return actions
        if actions.shape != shape or actions.dtype.kind not in "iu":
            raise InputError(
                f"{self.name} expects integer actions of shape {shape}, "
                f"got {actions.dtype} of shape {actions.shape}."
            )
        actions, max_action = actions.astype(np.int64, copy=False), self.action_dim - 1
        # A negative index is large as uint64, so one comparison checks both bounds.
        if np.count_nonzero(out_of_range := actions.view(np.uint64) > max_action):
            raise InputError(
                f"Action {actions[out_of_range][0]} is out of range: "
                f"{self.name} expects 0 to {max_action}."
            )
        return actions
