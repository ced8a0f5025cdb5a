"""Test datasets, and an external env without key fields."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from helpers.mock_server import make_embedding
from langcomm_data.assemble import assemble
from langcomm_envs import TextInterface, make_game, with_language


class MockEmbedder:
    name = "mock"

    def __init__(self, embedding_dim=12):
        self.embedding_dim = embedding_dim

    def embed(self, texts):
        return np.array(
            [make_embedding(text, self.embedding_dim) for text in texts], dtype=np.float32
        )


def make_dataset(rows, env_name="predator_prey", embedding_dim=12, **env_config):
    return assemble(
        make_game(env_name, env_config, 200, 0), rows, MockEmbedder(embedding_dim), "imported"
    )


def get_column(frame, name):
    return frame[name].to_numpy(dtype=object, na_value=None).tolist()


class CountdownEnv(ParallelEnv):
    """`short` terminates after one step and `long` after two. Both observe the step count."""

    possible_agents = ["short", "long"]

    def observation_space(self, agent):
        return Box(0, 9, (2,), np.float32)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.step_count = list(self.possible_agents), 0
        return self._get_observations(), {}

    def step(self, actions):
        self.step_count += 1
        obs, terminated_agent = self._get_observations(), self.agents.pop(0)
        terminations = {agent: agent == terminated_agent for agent in obs}
        return obs, dict.fromkeys(obs, 1.0), terminations, dict.fromkeys(obs, False), {}

    def _get_observations(self):
        return {agent: np.array([self.step_count, 0.5], np.float32) for agent in self.agents}


class CountdownText(TextInterface):
    action_names = ("nod", "wave")

    def rules(self, agent):
        return "Nod or wave."

    def observation(self, agent, obs):
        return f"The clock shows {obs[0]:.0f}."


def make_countdown_env():
    return with_language(CountdownEnv(), CountdownText())


COUNTDOWN_ENV = f"{__name__}:make_countdown_env"
