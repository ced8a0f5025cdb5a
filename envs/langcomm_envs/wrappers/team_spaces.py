"""Converts between an external env's dicts and the padded arrays of `View`."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import View
from langcomm_envs.wrappers.agent_spaces import AgentSpaces
from langcomm_envs.wrappers.multi_agent import MultiAgentDict


class TeamSpaces:
    """The spaces that all agents of `env` share after padding. `name` is for error messages."""

    def __init__(self, env: ParallelEnv, name: str) -> None:
        if hasattr(env, "agent_iter") or not getattr(env, "possible_agents", None):
            raise InputError(
                f"{name} must return a PettingZoo parallel env or an RLlib MultiAgentEnv with "
                f"`possible_agents`, got {type(env).__name__}."
            )
        self.agent_ids = list(env.possible_agents)
        self.agents = [AgentSpaces(env, agent_id) for agent_id in self.agent_ids]
        self.observation_dim = max(agent.observation_dim for agent in self.agents)
        self.action_dim = max(agent.action_dim for agent in self.agents)
        self.continuous = any(agent.continuous for agent in self.agents)

    def make_empty_view(self, num_envs: int) -> View:
        shape = (num_envs, len(self.agents))
        return View(
            np.zeros((*shape, self.observation_dim), dtype=np.float32),
            np.zeros((*shape, self.action_dim), dtype=bool),
            np.zeros(shape, dtype=bool),
        )

    def write_view(
        self,
        view: View,
        env_index: int,
        obs: Mapping[Any, Any],
        infos: Mapping[Any, Any],
        alive_ids: Collection[Any],
    ) -> None:
        """Writes one env's observations, action masks and live agents to `view` at `env_index`."""
        view.obs[env_index] = 0
        for agent_index, agent in enumerate(self.agents):
            view.alive[env_index, agent_index] = agent.agent_id in alive_ids
            if agent.agent_id in obs:
                agent_obs = obs[agent.agent_id]
                flat_obs = spaces.flatten(agent.observation_space, agent_obs)
                view.obs[env_index, agent_index, : agent.observation_dim] = flat_obs
                mask = agent.get_action_mask(agent_obs, infos.get(agent.agent_id, {}))
            else:
                # The agent is done, or does not act at this step. With a single legal action,
                # its policy gradient is zero.
                mask = np.arange(agent.action_dim) == 0
            view.action_mask[env_index, agent_index, : agent.action_dim] = mask

    def make_joint_action(
        self, actions: NDArray[Any], action_mask: NDArray[np.bool_], alive: NDArray[np.bool_]
    ) -> MultiAgentDict:
        """Converts one env's padded `actions`, [N, ...], to the action dict of its live agents."""
        return {
            agent.agent_id: agent.to_env_action(actions[agent_index], action_mask[agent_index])
            for agent_index, agent in enumerate(self.agents)
            if alive[agent_index]
        }
