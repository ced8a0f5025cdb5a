"""Wraps a built-in env as a PettingZoo parallel env: batch size 1, and no automatic reset."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, override

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from langcomm_envs.array_env import ArrayEnv
from langcomm_envs.backend import ArrayBackend
from langcomm_envs.errors import InputError, make_unknown_name_error
from langcomm_envs.rendering import render_rgb, render_text
from langcomm_envs.vector_env import View
from langcomm_envs.wrappers.multi_agent import MultiAgentDict

RENDER_MODES = ("ansi", "rgb_array")


class ParallelEnvView(ParallelEnv):
    """Each agent's info contains its `action_mask` and, after a step, the events and `success`."""

    def __init__(
        self, env_class: type[ArrayEnv[Any]], render_mode: str | None = None, **env_config: Any
    ) -> None:
        if render_mode is not None and render_mode not in RENDER_MODES:
            raise make_unknown_name_error("render mode", render_mode, RENDER_MODES)
        self.vector_env = env = env_class(env_config)
        self.render_mode = render_mode
        self.metadata = {"name": env.name, "render_modes": list(RENDER_MODES), "render_fps": 4}
        self.possible_agents = list(env.agents)
        self.agents: list[str] = []
        # Each space has its own random generator, so agents must not share one.
        self.observation_spaces = {name: deepcopy(env.observation_space) for name in env.agents}
        self.action_spaces = {name: deepcopy(env.action_space) for name in env.agents}

    @override
    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    @override
    def action_space(self, agent: str) -> Discrete | Box:
        return self.action_spaces[agent]

    @override
    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[MultiAgentDict, MultiAgentDict]:
        if seed is not None:
            self.vector_env.backend = ArrayBackend(seed)
        self.agents = list(self.possible_agents)
        return self._unpack_view(self.vector_env.reset())

    @override
    def step(self, actions: Mapping[str, Any]) -> tuple[MultiAgentDict, ...]:
        agents = self.agents
        if not agents:
            raise InputError("No episode is in progress. Call reset() before step().")
        if set(actions) != set(agents):
            raise InputError(f"step() expects actions for {agents}, got {list(actions)}.")
        step = self.vector_env.step_without_reset(np.array([[actions[name] for name in agents]]))
        obs, infos = self._unpack_view(step.view)
        for name, counts in step.events.items():
            for info, count in zip(infos.values(), counts[0].tolist(), strict=True):
                info[name] = count
        if step.success is not None:
            for info in infos.values():
                info["success"] = step.success.item()
        terminated, truncated = step.terminated.item(), step.truncated.item()
        if terminated or truncated:
            self.agents = []
        rewards = dict(zip(agents, step.rewards[0].tolist(), strict=True))
        return (
            obs,
            rewards,
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            infos,
        )

    @override
    def render(self) -> str | NDArray[np.uint8] | None:
        if self.render_mode is None:
            return None
        board = self.vector_env.get_board(0)
        return render_text(board) if self.render_mode == "ansi" else render_rgb(board)

    def _unpack_view(self, view: View) -> tuple[MultiAgentDict, MultiAgentDict]:
        # Indexing is several times faster than iterating over an array.
        obs, masks = view.obs[0], view.action_mask[0].view(np.int8)
        return (
            {name: obs[index] for index, name in enumerate(self.agents)},
            {name: {"action_mask": masks[index]} for index, name in enumerate(self.agents)},
        )
