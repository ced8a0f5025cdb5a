"""Adapts a `VectorEnv` to RLlib's env runners, as a Gymnasium env or as a `MultiAgentEnv`."""

from collections.abc import Mapping
from copy import copy
from typing import Any, override

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.utils.typing import MultiAgentDict

from langcomm_envs.vector_env import Step, VectorEnv, View
from langcomm_envs.wrappers.sync_vector_env import SyncVectorEnv
from rllib_langcomm import columns as col
from rllib_langcomm.stock.packed_step import PACKED_STEP, make_step_dtype, pack_step
from rllib_langcomm.training.rollout_collector import get_step_columns

# Checkpoints store the values of these constants.
LANGCOMM_KEY = "langcomm"
"""This package's key in RLlib's `env_config` and `learner_config_dict`."""
INBOX, AGENT_INDEX = "inbox", "seat"
"""Keys of a communicating agent's observation."""
ACTION, MESSAGE = "action", "message"
"""Keys of a communicating agent's action."""


class _SingleEnv:
    """A `VectorEnv` of size 1 with explicit resets, which stores the columns of its last step."""

    def __init__(self, env_config: Mapping[str, Any]) -> None:
        # The method's config names the env. RLlib may override `env_config`, as for evaluation.
        self._config = copy(env_config[LANGCOMM_KEY]["method"])
        self._config.env_config = {
            key: value for key, value in env_config.items() if key != LANGCOMM_KEY
        }
        self.vector_env: VectorEnv = self._config.make_env()
        self.vector_env.require_discrete("A stock pipeline")
        self._step_dtype = make_step_dtype(self.vector_env)
        self.packed_step_space = spaces.Box(0, 255, (self._step_dtype.itemsize,), np.uint8)
        self._was_autoreset = False

    def reset(self, seed: int | None) -> View:
        if seed is not None:
            self.vector_env = self._config.make_env(1, np.random.SeedSequence(seed))
        if seed is not None or not self._was_autoreset:
            self.view = self.vector_env.reset()
        self._was_autoreset = False
        self.columns: dict[str, NDArray[Any]] = {}
        return self.view

    def pack_last_step(self) -> NDArray[np.uint8]:
        return pack_step(self.columns, self._step_dtype)

    def step(
        self, actions: NDArray[Any], team_mask: NDArray[np.bool_] | bool = True
    ) -> tuple[Step, dict[str, Any]]:
        """Returns the result and the info. `team_mask`, [N], marks the method's agents."""
        view, result = self.view, self.vector_env.step(actions[None])
        self.view = result.view
        self._was_autoreset = bool(result.terminated[0] | result.truncated[0])
        self.columns = get_step_columns(self.vector_env, view, result) | {
            col.RAW_OBS: view.obs,
            col.PRESENT: view.alive & team_mask,
            col.ACTIONS: actions[None],
        }
        if self._was_autoreset and result.success is not None:
            return result, {"success": bool(result.success[0])}
        return result, {}


class TeamEnv(gymnasium.Env[dict[str, Any], NDArray[Any]]):
    """A single-agent env over the team's joint actions. Its reward is the sum of the agents'."""

    def __init__(self, env_config: Mapping[str, Any]) -> None:
        self._single_env = _SingleEnv(env_config)
        env = self._single_env.vector_env
        num_agents = len(env.agents)
        self.action_space = batch_space(env.action_space, num_agents)
        self.observation_space = spaces.Dict(
            {
                col.OBS: batch_space(env.observation_space, num_agents),
                col.ACTION_MASK: spaces.MultiBinary([num_agents, spaces.flatdim(env.action_space)]),
                col.MASK: spaces.MultiBinary(num_agents),
                PACKED_STEP: self._single_env.packed_step_space,
            }
        )

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        return self._build_observation(self._single_env.reset(seed)), {}

    @override
    def step(
        self, action: NDArray[Any]
    ) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        result, info = self._single_env.step(np.array(action))
        terminated, truncated = bool(result.terminated[0]), bool(result.truncated[0])
        observation = self._build_observation(result.final)
        return observation, float(result.rewards.sum()), terminated, truncated, info

    def _build_observation(self, view: View) -> dict[str, Any]:
        return {
            col.OBS: view.obs[0].copy(),
            col.ACTION_MASK: view.action_mask[0].astype(np.int8),
            col.MASK: view.alive[0].astype(np.int8),
            PACKED_STEP: self._single_env.pack_last_step(),
        }


class MessagingEnv(MultiAgentEnv):
    """Delivers the message in each communicating agent's action to their next observations.

    The other agents receive only the env's observation, and neither send nor receive messages.
    """

    def __init__(self, env_config: Mapping[str, Any]) -> None:
        self._single_env = _SingleEnv(env_config)
        agent_ids, options = self._single_env.vector_env.agents, env_config[LANGCOMM_KEY]
        self.agents, self.possible_agents = list(agent_ids), list(agent_ids)
        super().__init__()
        self._is_communicating = np.isin(agent_ids, options["talkers"])
        self._empty_inbox = np.zeros((len(agent_ids), options["message_width"]), dtype=np.float32)
        self.observation_spaces, self.action_spaces = {}, {}
        for agent_index, agent_id in enumerate(agent_ids):
            agent_spaces = self._build_spaces(agent_index)
            self.observation_spaces[agent_id], self.action_spaces[agent_id] = agent_spaces

    def _build_spaces(self, agent_index: int) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        env = self._single_env.vector_env
        if not self._is_communicating[agent_index]:
            action_space = env.action_space
            if isinstance(env, SyncVectorEnv):
                # A stock policy ignores action masks, so its space must exclude padded actions.
                sub_env = env.envs[0]
                action_space = sub_env.action_space(sub_env.possible_agents[agent_index])
            return env.observation_space, spaces.Discrete(spaces.flatdim(action_space))
        observation_space = spaces.Dict(
            {
                col.OBS: env.observation_space,
                col.ACTION_MASK: spaces.MultiBinary(spaces.flatdim(env.action_space)),
                INBOX: spaces.Box(-np.inf, np.inf, self._empty_inbox.shape),
                AGENT_INDEX: spaces.Discrete(len(env.agents)),
                PACKED_STEP: self._single_env.packed_step_space,
            }
        )
        # Unbounded, so that RLlib neither clips nor rescales messages.
        message_space = spaces.Box(-np.inf, np.inf, self._empty_inbox.shape[1:])
        return observation_space, spaces.Dict({ACTION: env.action_space, MESSAGE: message_space})

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[MultiAgentDict, MultiAgentDict]:
        super().reset(seed=seed)
        view = self._single_env.reset(seed)
        observations = self._build_observations(view, view.alive[0], self._empty_inbox)
        self.agents = list(observations)
        return observations, {}

    @override
    def step(self, action_dict: MultiAgentDict) -> tuple[MultiAgentDict, ...]:
        is_active = self._single_env.view.alive[0]
        active_indices = {
            agent_id: agent_index
            for agent_index, agent_id in enumerate(self.possible_agents)
            if is_active[agent_index]
        }
        actions, inbox = np.zeros(len(is_active), dtype=np.int64), self._empty_inbox.copy()
        for agent_id, agent_index in active_indices.items():
            action = action_dict[agent_id]
            if self._is_communicating[agent_index]:
                action, inbox[agent_index] = action[ACTION], action[MESSAGE]
            actions[agent_index] = action
        result, info = self._single_env.step(actions, self._is_communicating)
        # RLlib requires a final observation for an agent whose episode ended in this step.
        agent_mask = is_active | result.final.alive[0]
        observations = self._build_observations(result.final, agent_mask, inbox)
        self.agents = list(observations)
        rewards, terminateds, truncateds = (
            {
                agent_id: self._single_env.columns[name][0, agent_index].item()
                for agent_id, agent_index in active_indices.items()
            }
            for name in (col.REWARDS, col.TERMINATEDS, col.TRUNCATEDS)
        )
        terminateds["__all__"] = bool(result.terminated[0])
        truncateds["__all__"] = bool(result.truncated[0])
        infos = {agent_id: dict(info) for agent_id in observations}
        return observations, rewards, terminateds, truncateds, infos

    def _build_observations(
        self, view: View, agent_mask: NDArray[np.bool_], inbox: NDArray[Any]
    ) -> MultiAgentDict:
        observations, packed_step = {}, self._single_env.pack_last_step()
        for agent_index in np.flatnonzero(agent_mask):
            observation = view.obs[0, agent_index].copy()
            if self._is_communicating[agent_index]:
                observation = {
                    col.OBS: observation,
                    col.ACTION_MASK: view.action_mask[0, agent_index].astype(np.int8),
                    INBOX: inbox.copy(),
                    AGENT_INDEX: agent_index,
                    PACKED_STEP: packed_step,
                }
            observations[self.possible_agents[agent_index]] = observation
        return observations
