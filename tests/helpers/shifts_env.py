"""An external PettingZoo env that covers early termination, final termination and truncation."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from helpers.datasets import make_dataset
from langcomm_data.players import Row

SHIFTS = f"{__name__}:Shifts"


class Shifts(ParallelEnv):
    """`early` terminates at step 2 and `punctual` at step 4, at which `late` is truncated."""

    possible_agents = ["early", "punctual", "late"]

    def observation_space(self, agent):
        return Box(0, 1, (3,), np.float32)

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.rng, self.step_count = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        return self._sample_observations(), {}

    def step(self, actions):
        self.step_count += 1
        obs = self._sample_observations()
        terminations = {
            agent: (agent, self.step_count) in {("early", 2), ("punctual", 4)} for agent in actions
        }
        truncations = {agent: (agent, self.step_count) == ("late", 4) for agent in actions}
        self.agents = [
            agent for agent in actions if not terminations[agent] and not truncations[agent]
        ]
        rewards = {agent: float(action) for agent, action in actions.items()}
        return obs, rewards, terminations, truncations, {}

    def _sample_observations(self):
        return {agent: self.rng.random(3, dtype=np.float32) for agent in self.agents}


def make_shifts_dataset():
    """Returns a dataset of 20 observations, each with a unique message and belief."""
    observations = np.random.default_rng(0).random((20, 3), dtype=np.float32)
    rows = [
        Row((), f"I am at {index}.", f"This is place {index}.", observation=observation)
        for index, observation in enumerate(observations)
    ]
    return make_dataset(rows, SHIFTS)
