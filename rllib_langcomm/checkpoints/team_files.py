"""Reads and writes the pickle-free files that this package adds to an RLlib checkpoint."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from langcomm_data.storage.files import write_atomically
from langcomm_envs.errors import InputError
from rllib_langcomm.checkpoints.discovery import METADATA_FILE
from rllib_langcomm.checkpoints.migration import migrate_keys

WEIGHTS_FILE, DATASET_FILE = "team.npz", "dataset.parquet"


class TeamMetadata(BaseModel):
    """The content of `team.json`."""

    format_version: Literal[1] = 1
    method: str
    """A name in `METHODS`, or the `module:Class` of a user-defined method."""
    env: str
    env_config: dict[str, Any]
    settings: dict[str, Any]
    env_steps: int


def write_team_files(
    directory: Path,
    metadata: TeamMetadata,
    weights: Mapping[str, NDArray[Any]],
    dataset_content: bytes | None,
) -> None:
    """Writes `weights`, keyed as in `Team.state_dict()`, then the dataset and the metadata."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **weights)
    write_atomically(directory / WEIGHTS_FILE, buffer.getvalue())
    if dataset_content is not None:
        write_atomically(directory / DATASET_FILE, dataset_content)
    # Written last, because its presence marks the checkpoint as complete.
    write_atomically(directory / METADATA_FILE, metadata.model_dump_json(indent=1).encode())


def read_metadata(directory: Path) -> TeamMetadata:
    try:
        return TeamMetadata.model_validate_json((directory / METADATA_FILE).read_bytes())
    except ValidationError as error:
        is_newer = error.errors()[0]["loc"] == ("format_version",)
        cause = "is of a newer format; upgrade rllib-langcomm" if is_newer else "is damaged"
        raise InputError(f"{directory / METADATA_FILE} {cause}.") from error
    except OSError as error:
        raise InputError(f"The checkpoint {directory} is damaged: {error}.") from error


def read_weights(directory: Path) -> dict[str, NDArray[Any]]:
    """Returns the weights under the current parameter names."""
    try:
        with np.load(directory / WEIGHTS_FILE) as arrays:
            return migrate_keys(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"The checkpoint {directory} is damaged: {error}.") from error
