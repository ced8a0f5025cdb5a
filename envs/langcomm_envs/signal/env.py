"""The dynamics of Signal: each agent observes a private symbol, and must output the other's."""

from typing import override

import numpy as np
from gymnasium.spaces import Box, Discrete

from langcomm_envs.array_env import ArrayEnv, EnvIndices, Transition
from langcomm_envs.backend import Array
from langcomm_envs.keys import KeyField
from langcomm_envs.rendering import Board, Tile
from langcomm_envs.signal.spec import AGENTS, SYMBOLS, SignalSettings
from langcomm_envs.signal.text import SignalText


class Signal(ArrayEnv[SignalSettings]):
    """Actions do not affect observations, so without messages the success rate is at most 1/4."""

    name = "signal"
    settings_class = SignalSettings
    agents = AGENTS
    observation_space = Box(0, 1, (len(SYMBOLS) + 1,), np.float32)
    action_space = Discrete(len(SYMBOLS))
    key_fields = (KeyField("symbol", SYMBOLS),)

    @override
    def _build_state(self) -> None:
        self.text = SignalText(self.config)
        self.symbols = np.zeros((self.num_envs, 2), dtype=np.int64)
        self._one_hot = np.eye(len(SYMBOLS), len(SYMBOLS) + 1, dtype=np.float32)

    @override
    def _sample_initial_state(self, count: int) -> dict[str, Array]:
        return {"symbols": self.backend.integers(len(SYMBOLS), (count, 2))}

    @override
    def _apply_actions(self, actions: Array) -> Transition:
        xp, flip = self.xp, self.backend.flip
        is_last_step = self.step_counts >= self.config.max_steps
        correct = (actions == flip(self.symbols)) & is_last_step[:, None]
        # The reward is shared, so that a sender is rewarded when the receiver is correct.
        points = xp.asarray(correct, dtype=xp.float32)
        rewards = (points + flip(points)) / 2
        return Transition(rewards, is_last_step, success=correct[:, 0] & correct[:, 1])

    @override
    def _compute_observations(self, env_indices: EnvIndices) -> Array:
        obs = self.backend.take(self._one_hot, self.symbols[env_indices])
        obs[..., -1] = self.step_counts[env_indices, None] == self.config.max_steps - 1
        return obs

    @override
    def compute_keys(self, obs: Array) -> Array:
        return obs[:, :-1].argmax(axis=1)[:, None]

    @override
    def get_board(self, env_index: int) -> Board:
        return [
            [Tile(name, "grey")]
            + [
                Tile(symbol, "gold") if symbol == SYMBOLS[symbol_index] else Tile()
                for symbol in SYMBOLS
            ]
            for name, symbol_index in zip(self.agents, self.symbols[env_index], strict=True)
        ]
