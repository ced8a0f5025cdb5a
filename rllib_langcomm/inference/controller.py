"""Runs a trained team on a PettingZoo env or a MultiAgentEnv that the caller steps."""

from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import torch
from pettingzoo import ParallelEnv

from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import VectorEnv
from langcomm_envs.wrappers.multi_agent import FromMultiAgentEnv, to_parallel_env
from langcomm_envs.wrappers.team_spaces import TeamSpaces
from rllib_langcomm import columns as col
from rllib_langcomm.inference.loading import TrainedTeam
from rllib_langcomm.inference.translator import Translator
from rllib_langcomm.language.space import Vectors

AgentMapping = Mapping[Any, Any]
"""Values keyed by the env's own agent ids."""


class Controller:
    """Computes a team's actions, and holds its hidden states and undelivered messages.

    Call `reset` whenever the env is reset.

    Args:
        trained: The result of `load_team`.
        env: A PettingZoo parallel env or a MultiAgentEnv with the team's spaces.
        seed: Seeds the sampling of actions and messages.
        explore: Whether to sample actions. If false, each agent takes its most probable action.

    Raises:
        InputError: If the number of agents or the spaces of `env` differ from the team's.
    """

    def __init__(
        self, trained: TrainedTeam, env: ParallelEnv, seed: int = 0, explore: bool = True
    ) -> None:
        self.trained, self.team, self.explore = trained, trained.team, explore
        self._env = to_parallel_env(env)
        self._spaces = TeamSpaces(self._env, type(env).__name__)
        _check_spaces(self._spaces, trained)
        self._agent_ids = self._spaces.agent_ids
        self._generator = torch.Generator().manual_seed(seed)
        self.reset()

    def reset(self) -> None:
        """Clears the hidden states and the undelivered messages."""
        self._state = self.team.get_initial_state(1)
        self._sender_indices: list[int] = []

    def act(self, observations: AgentMapping, infos: AgentMapping | None = None) -> dict[Any, Any]:
        """Runs the team for one step.

        Args:
            observations: The env's observations, by agent id.
            infos: The env's infos, by agent id, which may contain an `action_mask`.

        Returns:
            The action of each live agent, by agent id.
        """
        view, shape = self._spaces.make_empty_view(1), self.team.shape
        # A MultiAgentEnv may not update `agents`: each agent with an observation must act.
        alive_ids = observations if isinstance(self._env, FromMultiAgentEnv) else self._env.agents
        self._spaces.write_view(view, 0, observations, infos or {}, alive_ids)
        batch = {
            col.OBS: torch.tensor(view.obs).view(1, 1, shape.agents, *shape.observation),
            col.ACTION_MASK: torch.tensor(view.action_mask[None]),
            col.MASK: torch.tensor(view.alive[None]),
            col.FIRST: torch.zeros(1, 1, dtype=torch.bool),  # `reset` has cleared the state
            col.STATE_IN: self._state,
        }
        outputs = self.team.act(batch, self._generator, self.explore)
        self._state = outputs[col.STATE_OUT]
        self._sender_indices = np.flatnonzero(view.alive[0]).tolist()
        actions = outputs[col.ACTIONS][0, 0].numpy()
        return self._spaces.make_joint_action(actions, view.action_mask[0], view.alive[0])

    def messages(self) -> dict[Any, Vectors]:
        """Returns the messages of the last step.

        Returns:
            The message of each agent that acted, by agent id. All zeros is silence.
        """
        messages = self._state[col.IN_FLIGHT][0].numpy()
        return {self._agent_ids[index]: messages[index].copy() for index in self._sender_indices}

    def sentences(self) -> dict[Any, str | None]:
        """Translates the messages of the last step into English.

        Returns:
            By agent id: a description that agrees with the message's measured facts, or else the
            facts, or else "no reliable meaning". None for a silence that has no meaning. The first
            call takes a few seconds, to measure the facts.

        Raises:
            InputError: If the team has no channel.
        """
        texts = {}
        for index, (agent_id, message) in zip(
            self._sender_indices, self.messages().items(), strict=True
        ):
            (translation,) = self._translator.translate(index, message[None])
            texts[agent_id] = translation.text if message.any() or translation.has_meaning else None
        return texts

    @cached_property
    def _translator(self) -> Translator:
        if translator := Translator.try_create(self.trained):
            return translator
        raise InputError(f"This {self.trained.description.method} team sends no messages.")


def _check_spaces(env: TeamSpaces, trained: TrainedTeam) -> None:
    shape = trained.team.shape
    _check_count("agents", len(env.agents), shape.agents)
    _check_count("observation features", env.observation_dim, prod(shape.observation))
    _check_count("actions", _format_action_count(env), _format_action_count(trained.context.env))


def _check_count(noun: str, actual: int | str, expected: int | str) -> None:
    if actual != expected:
        raise InputError(f"This env has {actual} {noun}, but the team needs {expected}.")


def _format_action_count(env: TeamSpaces | VectorEnv) -> str:
    return f"{env.action_dim} continuous" if env.continuous else str(env.action_dim)
