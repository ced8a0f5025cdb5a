"""An external env with continuous actions, whose optimal policy requires a message."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from helpers.datasets import make_dataset
from langcomm_data.players import Row
from langcomm_envs import KeyField, with_language

ARCHERY = f"{__name__}:make_archery_env"


class Archery(ParallelEnv):
    """`spotter` observes the target, 2 or 8. Step 2 penalizes the absolute error of `archer`."""

    possible_agents = ["spotter", "archer"]

    def __init__(self, discrete_spotter=False):
        self.spotter_action_space = Discrete(2, start=5) if discrete_spotter else Box(0, 1, (1,))

    def observation_space(self, agent):
        return Discrete(3)

    def action_space(self, agent):
        archer_action_space = Box(np.float32([[0, -np.inf, 0]]), np.float32([[10, np.inf, np.inf]]))
        return archer_action_space if agent == "archer" else self.spotter_action_space

    def reset(self, seed=None, options=None):
        self.agents, self.step_count = list(self.possible_agents), 0
        self.target_index = np.random.default_rng(seed).integers(2)
        return {"spotter": self.target_index, "archer": 2}, {}

    def step(self, actions):
        self.last_actions, self.step_count = actions, self.step_count + 1
        terminations = dict.fromkeys(self.agents, self.step_count == 2)
        absolute_error = abs(actions["archer"][0, 0] - (2, 8)[self.target_index]) * (
            self.step_count == 2
        )
        rewards = dict.fromkeys(self.agents, -absolute_error / 2)
        obs = {"spotter": self.target_index, "archer": 2}
        return obs, rewards, terminations, dict.fromkeys(terminations, False), {}


def make_archery_env(text=None, **options):
    key_fields = [KeyField("target", ("near", "far", "unseen"))]
    return with_language(Archery(**options), text, key_fields, lambda obs: obs.argmax(1)[:, None])


def make_archery_dataset():
    sentences = ["It is near.", "It is far.", "Where is it?"]
    rows = [Row((code,), text, text) for code, text in enumerate(sentences)]
    return make_dataset(rows, ARCHERY)
