"""The base class of batched envs: config parsing, truncation, automatic reset and backends."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, override

import numpy as np

from langcomm_envs.backend import Array, ArrayBackend
from langcomm_envs.config import EnvConfig
from langcomm_envs.rendering import Board, Tile
from langcomm_envs.vector_env import Step, VectorEnv, View

type EnvIndices = Array | slice
"""An index along the env axis."""


@dataclass(frozen=True)
class Transition:
    """The output of an env's transition function. The fields are as in `Step`."""

    rewards: Array
    terminated: Array
    success: Array | None = None
    events: Mapping[str, Array] = field(default_factory=dict)


class ArrayEnv[SettingsT: EnvConfig](VectorEnv):
    """A vector env whose state is arrays with a leading axis of size `num_envs`.

    It runs on NumPy until `to` selects another backend. So that a CUDA graph can replay a step,
    the methods of a subclass update the state in place, read only arrays that are attributes,
    and use no boolean index or branch on an array's value.

    Args:
        env_config: The fields of `settings_class`.
        num_envs: The number of envs in the batch.
        seed: Any value that `numpy.random.default_rng` accepts.
        name: Replaces the class's `name`.
    """

    settings_class: type[SettingsT]

    def __init__(
        self,
        env_config: Mapping[str, Any] | None = None,
        num_envs: int = 1,
        seed: Any = None,
        name: str | None = None,
    ) -> None:
        self.name = name or getattr(self, "name", type(self).__name__)
        self.config = self.settings_class.parse(self.name, {} if env_config is None else env_config)
        self.settings = self.config.model_dump(mode="json")
        self.num_envs = num_envs
        self.backend = ArrayBackend(seed)
        self.step_counts = np.zeros(num_envs, dtype=np.int64)
        """The number of steps in each env's episode, including the one in progress."""
        self._build_state()
        self._all_actions = np.ones((num_envs, len(self.agents), self.action_dim), dtype=bool)
        self._all_agents = np.ones((num_envs, len(self.agents)), dtype=bool)

    @abstractmethod
    def _build_state(self) -> None:
        """Creates the spaces, and the lookup tables and state as NumPy array attributes."""

    @abstractmethod
    def _sample_initial_state(self, count: int) -> dict[str, Array]:
        """Samples the state of `count` new episodes.

        Returns:
            For each state attribute's name, a scalar or an array that broadcasts to [count, ...].
        """

    @abstractmethod
    def _apply_actions(self, actions: Array) -> Transition:
        """Updates the state of every env, in place, by one step of `actions`, [B, N]."""

    @abstractmethod
    def _compute_observations(self, env_indices: EnvIndices) -> Array:
        """Returns the observations of the envs at `env_indices`, in a newly allocated array."""

    def _compute_action_mask(self) -> Array:
        """Returns the legal actions of every env, [B, N, A]. By default all are legal."""
        return self._export_constant(self._all_actions)

    def get_board(self, env_index: int) -> Board:
        """Returns the state of the env at `env_index` as tiles; by default, the agents' names."""
        return [[Tile(name) for name in self.agents]]

    @property
    def xp(self) -> Any:
        """The array API namespace of the backend."""
        return self.backend.xp

    def to(self, backend: ArrayBackend) -> Self:
        """Converts every NumPy array attribute to `backend`, and returns this env.

        `reset`, `step` and `compute_keys` then take and return that backend's arrays, and `step`
        does not validate its actions. Rendering and text need the NumPy backend.
        """
        self.backend = backend
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(self, name, backend.asarray(value))
        return self

    def get_view(self) -> View:
        """Returns the `View` of the current state."""
        return self._make_view(self._compute_observations(slice(None)))

    @override
    def reset(self) -> View:
        self._reset_at(slice(None), self.num_envs)
        return self.get_view()

    def step_without_reset(self, actions: Array) -> Step:
        """Like `step`, but an env whose episode ends stays in its final state."""
        if not self.backend.static_shapes:
            actions = self.check_actions(actions)
        self.step_counts += 1
        transition = self._apply_actions(actions)
        truncated = (self.step_counts >= self.config.max_steps) & ~transition.terminated
        view = self.get_view()
        return Step(
            view,
            view,
            transition.rewards,
            transition.terminated,
            truncated,
            transition.success,
            transition.events,
        )

    @override
    def step(self, actions: Array) -> Step:
        step = self.step_without_reset(actions)
        done = step.terminated | step.truncated
        if self.backend.static_shapes:
            self._reset_where(done)
            return replace(step, view=self.get_view())
        (done_indices,) = done.nonzero()
        if not len(done_indices):
            return step
        self._reset_at(done_indices, len(done_indices))
        obs = step.final.obs.copy()
        obs[done_indices] = self._compute_observations(done_indices)
        return replace(step, view=self._make_view(obs))

    def _reset_at(self, env_indices: EnvIndices, count: int) -> None:
        self.step_counts[env_indices] = 0
        for name, values in self._sample_initial_state(count).items():
            getattr(self, name)[env_indices] = values

    def _reset_where(self, done: Array) -> None:
        """Samples an initial state for every env, and selects it where `done`, [B]."""
        self.backend.copy_where(self.step_counts, 0, done)
        for name, values in self._sample_initial_state(self.num_envs).items():
            state = getattr(self, name)
            self.backend.copy_where(state, values, done.reshape(-1, *[1] * (state.ndim - 1)))

    def _make_view(self, obs: Array) -> View:
        return View(obs, self._compute_action_mask(), self._export_constant(self._all_agents))

    def _export_constant(self, constant: Array) -> Array:
        """Copies `constant` for the caller, except on a device, where that costs a kernel."""
        return constant if self.backend.static_shapes else constant.copy()
