"""Loads a trained team from a checkpoint, without Ray's pickles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from langcomm_data.dataset import load_dataset
from langcomm_envs.errors import InputError
from rllib_langcomm.checkpoints.discovery import METADATA_FILE
from rllib_langcomm.checkpoints.team_files import (
    DATASET_FILE,
    TeamMetadata,
    read_metadata,
    read_weights,
)
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.methods import find_method
from rllib_langcomm.networks.team import Team
from rllib_langcomm.training.env_registry import ensure_env_registered
from rllib_langcomm.training.evaluation import evaluate


@dataclass(frozen=True)
class TrainedTeam:
    """The content of one checkpoint."""

    path: Path
    description: TeamMetadata
    """The method, the env, the settings and the env steps trained."""
    config: TeamConfig
    context: RunContext
    team: Team


def load_team(directory: str | Path) -> TrainedTeam:
    """Loads one checkpoint on the CPU. It starts no Ray cluster and reads no pickle.

    Args:
        directory: A checkpoint, such as one that `find_checkpoints` returns.

    Returns:
        The networks, with the config and the dataset that they were trained with.

    Raises:
        InputError: If the checkpoint is damaged, or its env or method cannot be imported.
    """
    directory = Path(directory)
    metadata, weights = read_metadata(directory), read_weights(directory)
    ensure_env_registered(metadata.env)
    config = find_method(metadata.method).get_default_config()
    config.environment(metadata.env, env_config=metadata.env_config)
    catalog = config.update_from_dict(metadata.settings).build_catalog()
    if catalog.text_columns:
        catalog.context.dataset = load_dataset(directory / DATASET_FILE)
    team = catalog.build_team()
    try:
        team.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    except RuntimeError as error:
        raise InputError(f"The weights in {directory} do not fit its {METADATA_FILE}.") from error
    return TrainedTeam(directory, metadata, config, catalog.context, team)


def evaluate_checkpoint(
    path: Path, episodes: int, seed: int = 0, mute: bool = False
) -> dict[str, Any]:
    """Returns the metrics of `evaluate`, and the checkpoint's `env_steps`."""
    trained = load_team(path)
    metrics = evaluate(trained.team, trained.config.make_env, episodes, seed, mute)
    return metrics | {"env_steps": trained.description.env_steps}
