"""An external PettingZoo env with heterogeneous spaces, masks and episode lengths."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from langcomm_envs import KeyField, TextInterface, with_language


class Relay(ParallelEnv):
    """`sprinter` is done after one step and `walker` after three. Reward equals action."""

    possible_agents = ["sprinter", "walker"]

    def __init__(self, time_limit=False, multi_binary_actions=False):
        self.time_limit, self.multi_binary_actions = time_limit, multi_binary_actions

    def observation_space(self, agent):
        if agent == "sprinter":
            return spaces.Box(0, 9, (1, 2))
        return spaces.Dict(observation=spaces.Discrete(4), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        if self.multi_binary_actions:
            return spaces.MultiBinary(2)
        return spaces.Discrete(2, start=5) if agent == "sprinter" else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.step_count = list(self.possible_agents), 0
        return self._get_observations_and_infos()

    def step(self, actions):
        assert list(actions) == self.agents
        self.step_count += 1
        obs, infos = self._get_observations_and_infos()
        done = {agent: agent == "sprinter" or self.step_count == 3 for agent in actions}
        truncations = {
            agent: done[agent] and agent == "walker" and self.time_limit for agent in actions
        }
        self.agents = [agent for agent in actions if not done[agent]]
        terminations = {agent: done[agent] and not truncations[agent] for agent in actions}
        return obs, actions, terminations, truncations, infos

    def _get_observations_and_infos(self):
        mask = np.array([1, 0, 1]) * (self.step_count < 3)
        obs = {
            "sprinter": [[7, 8]],
            "walker": {"observation": self.step_count, "action_mask": mask},
        }
        infos = {"sprinter": {"action_mask": [0, 1]}}
        return {agent: obs[agent] for agent in self.agents}, infos


class RelayText(TextInterface):
    action_names = ("rest", "jog", "run")

    def rules(self, agent):
        return "Finish the relay."

    def observation(self, agent, obs):
        return f"It is minute {obs.argmax()}."


def make_relay_with_language(key_value_count=4):
    return with_language(
        Relay(),
        text=RelayText(),
        key_fields=[KeyField("minute", tuple(range(key_value_count)))],
        keys=lambda obs: obs.argmax(axis=1)[:, None],
    )
