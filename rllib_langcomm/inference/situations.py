"""Samples the situations that trained teams reach, for `langcomm dataset annotate --run`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from langcomm_data.annotation import situations
from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.checkpoints.discovery import find_checkpoints
from rllib_langcomm.inference.loading import load_team
from rllib_langcomm.training.rollout_collector import RolloutCollector


def sample_team_keys(run: Path, env: VectorEnv, seed: int) -> Iterator[NDArray[np.int64]]:
    """Runs each trial's latest team in `env`, and yields the keys of its turns, [M, K]."""
    for checkpoint in find_checkpoints(run):
        trained = load_team(checkpoint)
        _check_env(checkpoint, trained.config.make_env(), env)
        collector, keys = RolloutCollector(trained.team, env, seed), []
        for _ in range(situations.NUM_ENV_STEPS // env.num_envs):
            view = collector.view
            keys.append(env.compute_agent_keys(view.obs[view.alive], view.alive.nonzero()[1]))
            collector.step()
        yield np.concatenate(keys)


def _check_env(checkpoint: Path, team_env: VectorEnv, env: VectorEnv) -> None:
    # The name may differ: a team can be trained before its env's factory adds language.
    signatures = [
        (len(instance.agents), instance.observation_space.shape, instance.action_space)
        for instance in (team_env, env)
    ]
    if signatures[0] != signatures[1]:
        raise InputError(
            f"The team in {checkpoint} was trained on {team_env.name} with the config "
            f"{dict(team_env.settings)}, whose agents or spaces differ from those of --env and "
            "--env-config."
        )
