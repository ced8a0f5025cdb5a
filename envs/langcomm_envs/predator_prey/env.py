"""The dynamics of Predator-Prey. A cell index is `row * size + col`."""

from typing import override

import numpy as np
from gymnasium.spaces import Box, Discrete

from langcomm_envs.array_env import ArrayEnv, EnvIndices, Transition
from langcomm_envs.backend import Array
from langcomm_envs.keys import NULL
from langcomm_envs.predator_prey.spec import (
    MOVES,
    OFF_GRID_FEATURE,
    PREDATOR_FEATURE,
    PREY_FEATURE,
    STEP_COST,
    PredatorPreySettings,
    make_key_fields,
)
from langcomm_envs.predator_prey.text import PredatorPreyText
from langcomm_envs.rendering import Board, Tile


class PredatorPrey(ArrayEnv[PredatorPreySettings]):
    """An episode terminates with success when every predator is on the prey's cell."""

    name = "predator_prey"
    settings_class = PredatorPreySettings
    action_space = Discrete(len(MOVES))
    training_reward = {"reward": 1.0}

    @override
    def _build_state(self) -> None:
        size, vision, num_agents = self.config.size, self.config.vision, self.config.n_predators
        num_slots, num_features = self.config.window_shape
        observation_dim = num_slots * num_features
        self.agents = tuple(f"predator_{agent_index}" for agent_index in range(num_agents))
        self.observation_space = Box(0, num_agents, (observation_dim,), np.float32)
        self.key_fields = make_key_fields(size)
        self.text = PredatorPreyText(self.config)
        self.predators = np.zeros((self.num_envs, num_agents), dtype=np.int64)
        self.prey = np.zeros((self.num_envs, 1), dtype=np.int64)

        positions = np.argwhere(np.ones((size, size)))[:, None]  # [cell, 1, (row, col)]
        self._next_cell = np.clip(positions + list(MOVES.values()), 0, size - 1) @ (size, 1)
        window_positions = positions + np.argwhere(np.ones((2 * vision + 1,) * 2)) - vision
        on_grid = ((window_positions >= 0) & (window_positions < size)).all(axis=-1)
        visible_cells = window_positions.dot((size, 1))  # [cell, window slot]
        slot_offsets = np.arange(num_slots) * num_features
        # [observer's cell, window slot]: the observation index of the cell's one-hot feature, or
        # of the off-grid feature. These depend only on the observer's position.
        self._static_indices = slot_offsets + np.where(
            on_grid, visible_cells, num_features + OFF_GRID_FEATURE
        )
        # [entity type, observer's cell, entity's cell]: the observation index that counts the
        # prey (type 0) or the predators (type 1) in that cell, or 0 if the cell is not visible.
        self._count_indices = np.zeros((2, size**2, size**2), dtype=np.int64)
        cell, slot = np.nonzero(on_grid)
        for table, feature in zip(
            self._count_indices, (PREY_FEATURE, PREDATOR_FEATURE), strict=True
        ):
            table[cell, visible_cells[cell, slot]] = slot_offsets[slot] + num_features + feature
        self._entity_types = np.array([0] + [1] * num_agents)
        self._observation_offsets = (
            np.arange(self.num_envs * num_agents).reshape(-1, num_agents, 1) * observation_dim
        )
        self._one = np.ones((), dtype=np.float32)
        self._rewards = np.array([-STEP_COST, 0], dtype=np.float32)  # [is on the prey's cell]
        # [observer's cell, the prey's window slot, whether the prey is visible, key field]
        self._keys = np.full((size**2, num_slots, 2, 4), NULL)
        self._keys[..., :2] = positions[:, None]
        self._keys[:, :, 1, 2:] = window_positions

    @override
    def _sample_initial_state(self, count: int) -> dict[str, Array]:
        cells = self.backend.random((count, self.config.size**2)).argsort(axis=1)
        return {"prey": cells[:, :1], "predators": cells[:, 1 : len(self.agents) + 1]}

    @override
    def _apply_actions(self, actions: Array) -> Transition:
        next_cells = self._next_cell[self.predators, actions]
        self.backend.copy_where(self.predators, next_cells, self.predators != self.prey)
        on_prey = self.predators == self.prey
        terminated = on_prey.all(axis=1)
        rewards = self.backend.take(self._rewards, on_prey)
        return Transition(rewards, terminated, success=self.xp.asarray(terminated, copy=True))

    @override
    def _compute_observations(self, env_indices: EnvIndices) -> Array:
        backend, xp, predators = self.backend, self.xp, self.predators[env_indices]
        shape = (*predators.shape, *self.observation_space.shape)
        obs = xp.zeros(shape, dtype=xp.float32, device=backend.device)
        flat_obs, offsets = obs.reshape(-1), self._observation_offsets[: len(obs)]
        flat_obs[offsets + backend.take(self._static_indices, predators)] = self._one
        entity_cells = xp.concat([self.prey[env_indices], predators], axis=1)[:, None]
        count_indices = self._count_indices[self._entity_types, predators[:, :, None], entity_cells]
        backend.add_at(flat_obs, offsets + count_indices, count_indices > 0)
        return obs

    @override
    def compute_keys(self, obs: Array) -> Array:
        windows, size = self.config.to_windows(obs), self.config.size
        cell = windows[:, windows.shape[1] // 2, : size**2].argmax(axis=1)
        prey_slots = windows[:, :, PREY_FEATURE]
        is_visible = self.xp.asarray(prey_slots.any(axis=1), dtype=self.xp.int64)
        return self._keys[cell, prey_slots.argmax(axis=1), is_visible]

    @override
    def get_board(self, env_index: int) -> Board:
        size = self.config.size
        tiles = []
        for cell in range(size**2):
            occupants = ",".join(map(str, np.flatnonzero(self.predators[env_index] == cell)))
            if cell == self.prey[env_index, 0]:
                tiles.append(Tile(f"*{occupants}", "green" if occupants else "gold"))
            else:
                tiles.append(Tile(occupants, "blue") if occupants else Tile())
        return [tiles[start : start + size] for start in range(0, size**2, size)]
