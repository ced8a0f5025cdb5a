"""Builds a dataset from descriptions, or appends them to one."""

from collections.abc import Mapping, Sequence

import pandas as pd

from langcomm_data.assemble import assemble, build_frame, embed_frame
from langcomm_data.dataset import Dataset
from langcomm_data.embedders import Embedder
from langcomm_data.players import Row
from langcomm_data.storage.coverage import measure_coverage
from langcomm_data.storage.keys import Key
from langcomm_data.storage.metadata import Annotation
from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import VectorEnv


def add_descriptions(
    env: VectorEnv,
    descriptions: Mapping[Key, Sequence[str]],
    model: str | None,
    embedder: Embedder,
    dataset: Dataset | None = None,
) -> Dataset:
    """Stores each sentence as the message and the belief of a row with no action.

    Args:
        env: The env. It is reset and stepped to measure coverage.
        descriptions: The sentences of each key.
        model: The chat model that wrote the sentences, or None for the env's `describe`.
        embedder: Embeds the new sentences, and those of `dataset` if it had another embedder.
        dataset: The dataset whose rows are kept.
    """
    rows = [Row(key, text, text) for key, texts in descriptions.items() for text in texts]
    annotation = Annotation(model=model, situations=len(descriptions), rows=len(rows))
    if dataset is None:
        if not rows:
            raise InputError("No situation has a description, so there is no dataset to write.")
        source = annotation.source
        return assemble(env, rows, embedder, source, model=model, annotations=(annotation,))
    info, frame = dataset.info, dataset.frame
    if rows:
        new_frame = build_frame(env, dataset.get_key_scheme(env), rows)
        frame = pd.concat([frame, new_frame], ignore_index=True)
        info = info.model_copy(update={"annotations": (*info.annotations, annotation)})
    merged = embed_frame(info, frame, embedder, dataset if embedder.name == info.embedder else None)
    merged.info = measure_coverage(env, merged)
    return merged
