"""Selects sample sentences of a dataset, each with its situation."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from langcomm_data.dataset import Dataset
from langcomm_envs.vector_env import VectorEnv

_SAMPLE_COUNT = 3


class Sample(NamedTuple):
    sentence: str
    situation: str


def select_samples(dataset: Dataset, env: VectorEnv | None) -> dict[str, list[Sample]]:
    """Returns samples of the dialogue's messages and beliefs, and of the descriptions.

    Without `env`, a situation is shown as the stored values of its key.
    """
    frame, is_description = dataset.frame, dataset.description_mask
    is_dialogue = dataset.sentence_mask & ~is_description
    columns = {
        "message": frame["message"][is_dialogue],
        "belief": frame["belief"][is_dialogue],
        "description": frame["message"].fillna(frame["belief"])[is_description],
    }
    keys = dataset.compute_keys(env)[1] if env else None

    def format_situation(row_index: int) -> str:
        if env and keys is not None:
            return dataset.get_key_scheme(env).format_key(tuple(keys[row_index].tolist()))
        return _format_stored_key(dataset, row_index)

    return {
        name: [Sample(column[index], format_situation(index)) for index in _select_rows(column)]
        for name, column in columns.items()
    }


def _select_rows(column: pd.Series) -> list[int]:
    """Returns the first rows of evenly spaced distinct sentences."""
    row_indices = column.dropna().drop_duplicates().index
    positions = np.linspace(0, len(row_indices) - 1, min(_SAMPLE_COUNT, len(row_indices)))
    return [int(row_indices[int(position)]) for position in positions]


def _format_stored_key(dataset: Dataset, row_index: int) -> str:
    row = dataset.frame.iloc[row_index]
    if not dataset.info.key_fields:
        return f"observation {np.array2string(row['observation'], precision=2, threshold=8)}"
    return "; ".join(
        f"no {name}" if pd.isna(row[name]) else f"{name} {row[name]}"
        for name in dataset.info.key_fields
    )
