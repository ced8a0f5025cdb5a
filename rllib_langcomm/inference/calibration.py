"""Samples a team's messages with their true keys, on episodes that no evaluation uses."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from langcomm_envs.wrappers.sync_vector_env import SyncVectorEnv
from rllib_langcomm import columns as col
from rllib_langcomm.inference.loading import TrainedTeam
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors
from rllib_langcomm.networks.team import Team
from rllib_langcomm.training.evaluation import CALIBRATION_STREAM, make_collector

STEPS = 128
"""Steps of each env, across resets."""
BUILTIN_NUM_ENVS, EXTERNAL_NUM_ENVS = 384, 64
RANDOM_POLICY_FRACTION = 1 / 3
"""Envs for the random policy, relative to those for the trained one."""
MAX_MESSAGE_NUMBERS = 2**24
"""Limits the envs of a large team, or of one that sends long vectors."""


@dataclass(frozen=True)
class MessageSample:
    """M messages, silence included."""

    senders: Indices  # [M]
    obs: NDArray[Any]  # [M, ...]
    messages: Vectors  # [M, message_dim]
    is_on_policy: bool = True
    """False where actions were random, which reaches situations that the trained team avoids."""


def sample_messages(trained: TrainedTeam) -> Iterator[MessageSample]:
    """Yields one step at a time. The same checkpoint always gives the same sample."""
    team, env = trained.team, trained.context.env
    num_envs = EXTERNAL_NUM_ENVS if isinstance(env, SyncVectorEnv) else BUILTIN_NUM_ENVS
    num_envs = min(num_envs, MAX_MESSAGE_NUMBERS // (STEPS * len(env.agents) * team.message_dim))
    seeds = np.random.SeedSequence(0, spawn_key=[CALIBRATION_STREAM])
    actors: list[tuple[Team, float]] = [(team, 1)]
    # A sampled code, or one from the hidden state, can mean something else under another policy.
    if team.settings.speak_from == "observation" and not team.noise_width:
        actors.append((_copy_with_random_policy(team), RANDOM_POLICY_FRACTION))
    for actor, fraction in actors:
        env_count = max(round(num_envs * fraction), 1)
        collector = make_collector(actor, trained.config.make_env, env_count, seeds)
        for _ in range(STEPS):
            columns, _ = collector.step()
            mask = columns[col.MASK]
            obs, messages = columns[col.OBS][mask], columns[col.MESSAGES][mask]
            yield MessageSample(mask.nonzero()[1], obs, messages, is_on_policy=actor is team)


@torch.no_grad()
def _copy_with_random_policy(team: Team) -> Team:
    team = deepcopy(team)
    for agent in team.agents:
        agent.policy.weight.zero_()
        agent.policy.bias.zero_()
    return team
