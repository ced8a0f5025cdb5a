"""The dynamics of the Coin Game."""

from collections.abc import Mapping
from typing import Any, override

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from langcomm_envs.array_env import ArrayEnv, EnvIndices, Transition
from langcomm_envs.backend import Array
from langcomm_envs.coin_game import spec
from langcomm_envs.coin_game.spec import NUM_CELLS, POSITIONS
from langcomm_envs.coin_game.text import CoinGameText, describe_pose
from langcomm_envs.rendering import Board, Tile
from langcomm_envs.vector_env import View

_START_CELLS = np.array(spec.START_POSITIONS) @ (spec.COLS, 1)
_SPAWN_CELL_COUNT = NUM_CELLS - len(_START_CELLS)
_FIRST_GAP, _SECOND_GAP = (_START_CELLS - (0, 1)).tolist()
"""The index that each start cell would have in the sequence of cells where coins spawn."""

# Codes for a cell's content. `COIN` and `_SELF` are offset by the colour index. `_OTHER` is offset
# by 4 times the colour index, plus the other agent's heading relative to the observer.
EMPTY, COIN, _WALL, _SELF, _OTHER = 0, 1, 3, 4, 6
_COLOURS = np.arange(2)


def _build_channel_table() -> NDArray[np.uint8]:
    """Returns the observation channels for each content code, [code, channel]."""
    channels = np.zeros((_OTHER + 8, spec.NUM_CHANNELS), dtype=np.uint8)
    channels[_WALL, spec.WALL_CHANNEL] = 1
    channels[COIN + _COLOURS, spec.COIN_CHANNELS] = 1
    channels[_SELF + _COLOURS, spec.AGENT_CHANNELS] = 1
    channels[_OTHER:] = channels[_SELF:_OTHER].repeat(4, axis=0)
    channels[_OTHER:, spec.HEADING_CHANNELS] = np.tile(np.eye(4), (2, 1))
    return channels


class CoinGame(ArrayEnv[spec.CoinGameSettings]):
    """Every episode is truncated at `max_steps`. There is no success criterion."""

    name = "coin_game"
    settings_class = spec.CoinGameSettings
    agents = spec.COLOURS
    observation_space = Box(0, 1, (spec.IMAGE_SIZE, spec.IMAGE_SIZE, spec.NUM_CHANNELS), np.uint8)
    action_space = Discrete(len(spec.ACTIONS))
    key_fields = spec.KEY_FIELDS
    event_names = ("own_coins", "stolen_coins")
    training_reward = {"reward": 0.25}
    cooperative = False

    @override
    def _build_state(self) -> None:
        self.text = CoinGameText(self.config)
        self._build_tables()
        self.cells = np.zeros((self.num_envs, 2), dtype=np.int64)
        self.facings = np.zeros((self.num_envs, 2), dtype=np.int64)
        self.grid = np.tile(self._empty_grid, (self.num_envs, 1))
        """For each cell, `EMPTY` or `COIN` plus the colour index. The last column is off-grid."""

    def _build_tables(self) -> None:
        self._empty_grid = np.array([EMPTY] * NUM_CELLS + [_WALL], dtype=np.uint8)
        self._start_cells = np.stack([_START_CELLS, _START_CELLS[::-1]])
        self._colours = _COLOURS
        self._next_cell, self._visible_cells = spec.NEXT_CELL, spec.VISIBLE_CELLS
        facings = np.arange(4)
        self._next_facing = (facings[:, None] + spec.FACING_DELTAS) % 4  # [facing, action]
        self._no_spawn = np.zeros((self.num_envs, 2, 1), dtype=bool)
        self._empty_code = np.array(EMPTY, dtype=np.uint8)
        self._own_coin_codes = (COIN + _COLOURS).astype(np.uint8)
        self._other_coin_codes = self._own_coin_codes[::-1]
        self._self_codes = (_SELF + _COLOURS).astype(np.uint8)
        # [observer's colour, observer's facing, other agent's facing]
        headings = (facings - facings[:, None]) % 4
        self._other_codes = (_OTHER + 4 * _COLOURS[::-1, None, None] + headings).astype(np.uint8)
        self._channels = _build_channel_table()
        self._pixel_priorities, self._coin_keys = spec.PIXEL_PRIORITIES, spec.COIN_KEYS
        # The flat index of the first cell of each env's grid, and of each observer's copy of it.
        self._grid_offsets = np.arange(self.num_envs)[:, None] * (NUM_CELLS + 1)
        self._observer_offsets = np.arange(self.num_envs * 2).reshape(-1, 2) * (NUM_CELLS + 1)

    @override
    def _sample_initial_state(self, count: int) -> dict[str, Array]:
        return {
            "grid": self._empty_grid,
            "cells": self.backend.take(self._start_cells, self.backend.integers(2, (count,))),
            "facings": self.backend.integers(3, (count, 2)),
        }

    def sample_spawns(self) -> Array:
        """Samples this step's candidate coins, as a mask of `grid`'s cells, [B, colour, cell]."""
        shape, gap = (self.num_envs, 2, _SPAWN_CELL_COUNT), self._no_spawn
        trials = self.backend.bernoulli(self.config.spawn_prob, shape)
        # No coin spawns in the two start cells, or off the grid.
        parts = [
            *(trials[..., :_FIRST_GAP], gap),
            *(trials[..., _FIRST_GAP:_SECOND_GAP], gap),
            *(trials[..., _SECOND_GAP:], gap),
        ]
        return self.xp.concat(parts, axis=2)

    def sample_tiebreaks(self) -> Array:
        """Samples the agent that has priority if both agents target the same cell, [B]."""
        return self.backend.integers(2, (self.num_envs,))

    def _spawn_coins(self) -> None:
        spawns = self.sample_spawns() & (self.grid == EMPTY)[:, None]
        # Green is written last, so it takes precedence if both colours spawn in one cell.
        for colour in range(2):
            self.backend.copy_where(self.grid, COIN + colour, spawns[:, colour])
        self.grid.reshape(-1)[self._grid_offsets + self.cells] = self._empty_code

    @override
    def _apply_actions(self, actions: Array) -> Transition:
        backend, xp, flip = self.backend, self.xp, self.backend.flip
        self._spawn_coins()
        self.facings[...] = self._next_facing[self.facings, actions]
        targets = self._next_cell[self.cells, actions]
        other_moves = flip(targets != self.cells)
        has_priority = other_moves & (self.sample_tiebreaks()[:, None] == self._colours)
        backend.copy_where(self.cells, targets, (targets != flip(targets)) | has_priority)

        flat_grid, cell_indices = self.grid.reshape(-1), self._grid_offsets + self.cells
        collected = flat_grid[cell_indices]
        flat_grid[cell_indices] = self._empty_code
        own = xp.asarray(collected == self._own_coin_codes, dtype=xp.float32)
        stolen = xp.asarray(collected == self._other_coin_codes, dtype=xp.float32)
        points = own + stolen - 2 * flip(stolen)
        rewards = points + (flip(points) if self.config.shared_rewards else points)
        # The reference implementation gives no reward in the last step.
        backend.copy_where(rewards, 0, (self.step_counts >= self.config.max_steps)[:, None])
        terminated = xp.zeros(self.num_envs, dtype=xp.bool, device=backend.device)
        return Transition(rewards, terminated, None, {"own_coins": own, "stolen_coins": stolen})

    @override
    def _compute_observations(self, env_indices: EnvIndices) -> Array:
        backend, cells, facings = self.backend, self.cells[env_indices], self.facings[env_indices]
        grids = self.xp.concat([self.grid[env_indices]] * 2, axis=1).reshape(-1)  # per observer
        offsets = self._observer_offsets[: len(cells)]
        grids[offsets + cells] = self._self_codes
        other_codes = self._other_codes[self._colours, facings, backend.flip(facings)]
        grids[offsets + backend.flip(cells)] = other_codes
        codes = grids.take(offsets[..., None] + self._visible_cells[cells, facings])
        return backend.take(self._channels, codes).reshape(-1, 2, *self.observation_space.shape)

    @override
    def compute_keys(self, obs: Array) -> Array:
        xp, images = self.xp, obs.reshape(len(obs), spec.NUM_PIXELS, spec.NUM_CHANNELS)
        rotated = xp.asarray(spec.find_rotated(images), dtype=xp.int64)
        red, green = (
            xp.asarray(images[:, :, channel], dtype=xp.bool) for channel in spec.COIN_CHANNELS
        )
        priorities = self.backend.take(self._pixel_priorities, rotated)
        nearest = (priorities * (red | green)).argmax(axis=1)
        rows = xp.arange(len(obs), device=self.backend.device)
        coin = xp.where(green[rows, nearest], 2, xp.asarray(red[rows, nearest], dtype=xp.int64))
        observer = spec.OBSERVER_PIXEL + rotated * (spec.NUM_PIXELS - 1 - 2 * spec.OBSERVER_PIXEL)
        colour = xp.asarray(images[rows, observer, spec.AGENT_CHANNELS[1]] != 0, dtype=xp.int64)
        return xp.concat([colour[:, None], self._coin_keys[rotated, nearest, coin]], axis=1)

    @override
    def compute_episode_metrics(
        self, totals: Mapping[str, NDArray[Any]]
    ) -> dict[str, NDArray[Any]]:
        metrics = {
            f"{event}_{name}": totals[event][:, agent_index]
            for event in self.event_names
            for agent_index, name in enumerate(self.agents)
        }
        # The paper's metric: twice the mean of `own_coins` over the agents, per 1,000 steps.
        metrics["coins_collected"] = totals["own_coins"].sum(axis=1) * 1000 / self.config.max_steps
        return metrics

    @override
    def describe(self, view: View, env_index: int, agent_index: int) -> str:
        """Prepends the pose, as the paper's prompt does, although the observation omits it."""
        row, col = POSITIONS[self.cells[env_index, agent_index]].tolist()
        pose = describe_pose(row, col, int(self.facings[env_index, agent_index]))
        return f"{pose}\n{super().describe(view, env_index, agent_index)}"

    @override
    def get_board(self, env_index: int) -> Board:
        tiles_by_code = [Tile(), *(Tile(name[0], name) for name in spec.COLOURS)]
        tiles = [tiles_by_code[code] for code in self.grid[env_index, :NUM_CELLS]]
        for name, cell, facing in zip(
            self.agents, self.cells[env_index], self.facings[env_index], strict=True
        ):
            tiles[cell] = Tile(name[0].upper() + "^<v>"[facing], f"dark {name}")
        tiles.reverse()  # north at the top, west on the left
        return [tiles[start : start + spec.COLS] for start in range(0, NUM_CELLS, spec.COLS)]
