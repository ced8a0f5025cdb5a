"""A batched env, which runs on NumPy and on a GPU. From this directory: `env: batched_env:Ring`."""

from typing import override

import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import Field

from langcomm_envs import ArrayEnv, EnvConfig, KeyField, Transition
from langcomm_envs.array_env import EnvIndices
from langcomm_envs.backend import Array


class RingSettings(EnvConfig):
    size: int = Field(8, ge=2)
    max_steps: int = Field(10, ge=1)


class Ring(ArrayEnv[RingSettings]):
    """Two agents on a ring of cells must meet. Each observes only its own cell."""

    settings_class = RingSettings
    agents = ("first", "second")
    action_space = Discrete(3)  # counterclockwise, stay, clockwise

    @override
    def _build_state(self) -> None:
        size = self.config.size
        self.observation_space = Box(0, 1, (size,), np.float32)
        self.key_fields = (KeyField("cell", tuple(range(size))),)
        self.one_hot = np.eye(size, dtype=np.float32)
        self.cells = np.zeros((self.num_envs, 2), dtype=np.int64)

    @override
    def _sample_initial_state(self, count: int) -> dict[str, Array]:
        return {"cells": self.backend.integers(self.config.size, (count, 2))}

    @override
    def _apply_actions(self, actions: Array) -> Transition:
        self.cells[...] = (self.cells + actions - 1) % self.config.size
        has_met = self.cells == self.backend.flip(self.cells)
        rewards = self.xp.astype(has_met, self.xp.float32) - 0.1
        return Transition(rewards, terminated=has_met[:, 0], success=has_met[:, 0])

    @override
    def _compute_observations(self, env_indices: EnvIndices) -> Array:
        return self.one_hot[self.cells[env_indices]]

    @override
    def compute_keys(self, obs: Array) -> Array:
        return self.xp.argmax(obs, axis=1, keepdims=True)
