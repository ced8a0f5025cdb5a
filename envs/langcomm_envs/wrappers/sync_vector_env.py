"""Vectorizes a PettingZoo parallel env or an RLlib MultiAgentEnv by stepping copies of it."""

from collections.abc import Callable, Mapping
from typing import Any, override

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from langcomm_envs.config import to_json_value
from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import Step, VectorEnv, View
from langcomm_envs.wrappers.language import LANGUAGE_ATTRIBUTE, LanguageSpec, SentenceKey
from langcomm_envs.wrappers.multi_agent import (
    is_multi_agent_env,
    make_keyword_factory,
    to_parallel_env,
)
from langcomm_envs.wrappers.team_spaces import TeamSpaces


class SyncVectorEnv(VectorEnv):
    """Steps its envs sequentially. An episode ends when all of its agents are done."""

    def __init__(
        self,
        name: str,
        factory: Callable[..., Any],
        env_config: Mapping[str, Any] | None = None,
        num_envs: int = 1,
        seed: Any = None,
    ) -> None:
        options = dict(env_config or {})
        self.name, self.settings, self.num_envs = name, to_json_value(options), num_envs
        self._rng = np.random.default_rng(seed)
        if is_multi_agent_env(factory):
            factory = make_keyword_factory(factory)
        try:
            raw_envs = [factory(**options) for _ in range(num_envs)]
        except TypeError as error:
            raise InputError(f"Cannot call {name} with {self.settings}: {error}") from error
        self.envs = [to_parallel_env(env) for env in raw_envs]
        env = self.envs[0]
        self._spaces = TeamSpaces(env, name)
        self.agents = tuple(map(str, self._spaces.agent_ids))
        observation_dim, action_dim = self._spaces.observation_dim, self._spaces.action_dim
        self.observation_space = spaces.Box(-np.inf, np.inf, (observation_dim,), np.float32)
        self.action_space = (
            spaces.Box(-1, 1, (action_dim,))
            if self._spaces.continuous
            else spaces.Discrete(action_dim)
        )
        # `with_language` may have been applied to RLlib's wrapper, or to the env inside it.
        language = getattr(raw_envs[0], LANGUAGE_ATTRIBUTE, None) or getattr(
            env, LANGUAGE_ATTRIBUTE, LanguageSpec()
        )
        self.text, self.key_fields = language.text, language.key_fields
        self._key_function, self._sentence_key = language.key_function, None
        if language.describe:
            self._sentence_key = SentenceKey(name, language.describe, self._spaces.agents)
            self.key_fields = (self._sentence_key.field,)
        if self.text is not None:
            self.require_discrete("A text interface")
            if (name_count := len(self.text.action_names)) != action_dim:
                raise InputError(
                    f"{name} has {action_dim} actions, "
                    f"but its text interface has {name_count} `action_names`."
                )
        self._reports_success = False
        self._alive = np.zeros((num_envs, len(self.agents)), dtype=bool)
        self._action_mask = np.zeros((num_envs, len(self.agents), action_dim), dtype=bool)

    @override
    def reset(self) -> View:
        view = self._spaces.make_empty_view(self.num_envs)
        for env_index in range(self.num_envs):
            self._reset_env(view, env_index)
        return view

    @override
    def step(self, actions: NDArray[Any]) -> Step:
        actions, final = self.check_actions(actions), self._spaces.make_empty_view(self.num_envs)
        rewards = np.zeros(self._alive.shape, dtype=np.float32)
        terminated, truncated, success = np.zeros((3, self.num_envs), dtype=bool)
        agent_ids = self._spaces.agent_ids
        for env_index, env in enumerate(self.envs):
            joint_action = self._spaces.make_joint_action(
                actions[env_index], self._action_mask[env_index], self._alive[env_index]
            )
            obs, agent_rewards, terminations, truncations, infos = env.step(joint_action)
            rewards[env_index] = [agent_rewards.get(agent_id, 0) for agent_id in agent_ids]
            truncated_ids = {
                agent_id
                for agent_id in truncations
                if truncations[agent_id] and not terminations.get(agent_id)
            }
            alive_ids = {
                agent_id
                for agent_id in env.agents
                if not terminations.get(agent_id) and agent_id not in truncated_ids
            }
            self._alive[env_index] = [agent_id in alive_ids for agent_id in agent_ids]
            if not alive_ids:
                terminated[env_index], truncated[env_index] = not truncated_ids, bool(truncated_ids)
                flags = [infos.get(agent_id, {}).get("success") for agent_id in agent_ids]
                if reported_flags := [flag for flag in flags if flag is not None]:
                    self._reports_success, success[env_index] = True, all(reported_flags)
            # Truncated agents stay alive in the final view, so that their values are bootstrapped.
            self._spaces.write_view(final, env_index, obs, infos, alive_ids or truncated_ids)
            self._action_mask[env_index] = final.action_mask[env_index]

        view = final
        if (done := terminated | truncated).any():
            view = View(final.obs.copy(), final.action_mask.copy(), final.alive.copy())
            for env_index in np.flatnonzero(done).tolist():
                self._reset_env(view, env_index)
        return Step(
            view,
            final,
            rewards,
            terminated,
            truncated,
            success if self._reports_success else None,
            events={},
        )

    @override
    def compute_agent_keys(
        self, obs: NDArray[Any], agent_indices: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        if self._sentence_key:
            return self._sentence_key.compute_codes(obs, agent_indices)
        return self.compute_keys(obs)

    @override
    def compute_keys(self, obs: NDArray[Any]) -> NDArray[np.int64]:
        if self._key_function is None:
            return super().compute_keys(obs)
        codes = np.asarray(self._key_function(obs), dtype=np.int64)
        if codes.shape != (expected_shape := (len(obs), len(self.key_fields))):
            raise InputError(
                f"The key function of {self.name} returned shape {codes.shape}, "
                f"expected {expected_shape}."
            )
        min_codes = [-field.nullable for field in self.key_fields]
        value_counts = [len(field.values) for field in self.key_fields]
        out_of_range = (codes < min_codes) | (codes >= value_counts)
        if out_of_range.any():
            row, column = np.argwhere(out_of_range)[0]
            field_name = self.key_fields[column].name
            raise InputError(
                f"Key field {field_name!r} has no value for code {codes[row, column]}."
            )
        return codes

    def _reset_env(self, view: View, env_index: int) -> None:
        env = self.envs[env_index]
        obs, infos = env.reset(seed=int(self._rng.integers(2**31)))
        self._spaces.write_view(view, env_index, obs, infos, set(env.agents))
        self._alive[env_index] = view.alive[env_index]
        self._action_mask[env_index] = view.action_mask[env_index]
