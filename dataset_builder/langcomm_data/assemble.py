"""Builds a dataset from rows and an embedder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from langcomm_data.dataset import Dataset
from langcomm_data.embedders import Embedder
from langcomm_data.players import Row
from langcomm_data.storage.coverage import measure_coverage
from langcomm_data.storage.keys import KeyScheme, decode_values
from langcomm_data.storage.metadata import DatasetInfo, DatasetSource
from langcomm_data.storage.parquet import COLUMN_TYPES
from langcomm_data.storage.texts import TEXT_COLUMNS, Texts, index_sentences
from langcomm_envs.errors import InputError
from langcomm_envs.keys import NULL
from langcomm_envs.vector_env import VectorEnv


def assemble(
    env: VectorEnv,
    rows: Sequence[Row],
    embedder: Embedder,
    source: DatasetSource,
    scheme: KeyScheme | None = None,
    **metadata: Any,
) -> Dataset:
    """Builds a dataset from `rows`, and embeds their sentences.

    Args:
        env: The env that the rows belong to. It is reset and stepped to measure coverage.
        rows: One row per agent and step.
        embedder: Embeds each distinct sentence once.
        source: "scripted", "llm" or "imported".
        scheme: The fields of each row's `key`. Defaults to all key fields of `env`.
        **metadata: Additional fields of `DatasetInfo`, such as `results` or `seed`.

    Returns:
        The dataset, in memory. `Dataset.save` writes it to a file.
    """
    scheme = scheme or KeyScheme.from_env(env)
    info = DatasetInfo(
        game=env.name,
        settings=dict(env.settings),
        source=source,
        embedder=embedder.name,
        key_fields=scheme.names,
        presence_fields={
            name: env.key_fields[source_index].name
            for name, source_index, is_presence_field in zip(
                scheme.names, scheme.source_indices, scheme.presence_mask, strict=True
            )
            if is_presence_field
        },
        **metadata,
    )
    dataset = embed_frame(info, build_frame(env, scheme, rows), embedder)
    if scheme.fields:
        dataset.info = measure_coverage(env, dataset)
    return dataset


def embed_frame(
    info: DatasetInfo, frame: pd.DataFrame, embedder: Embedder, base: Dataset | None = None
) -> Dataset:
    """Embeds each distinct message or belief once, unless `base` has its embedding."""
    indexed_columns = {column: index_sentences(frame, column) for column in TEXT_COLUMNS}
    known = {
        text: embedding
        for texts in (map(base.texts, TEXT_COLUMNS) if base else ())
        for text, embedding in zip(texts.sentences, texts.embeddings, strict=True)
    }
    all_texts = dict.fromkeys(text for _, texts in indexed_columns.values() for text in texts)
    if new_texts := [text for text in all_texts if text not in known]:
        new_embeddings = _embed_texts(embedder, new_texts)
        if base and known and new_embeddings.shape[1] != base.embedding_dim:
            raise InputError(
                f"{embedder.name} returned {new_embeddings.shape[1]} dimensions, "
                f"but the dataset {base.name} has {base.embedding_dim}."
            )
        known.update(zip(new_texts, new_embeddings, strict=True))
    embeddings = np.stack(list(known.values())) if known else np.empty((0, 0), np.float32)
    index_by_text = {text: index for index, text in enumerate(known)}
    texts = {
        column: Texts(index, sentences, embeddings[[index_by_text[text] for text in sentences]])
        for column, (index, sentences) in indexed_columns.items()
    }
    return Dataset(info.model_copy(update={"embedder": embedder.name}), frame, texts)


def _embed_texts(embedder: Embedder, texts: Sequence[str]) -> NDArray[np.float32]:
    embeddings = embedder.embed(texts)
    if not (np.abs(embeddings) <= np.finfo(np.float16).max).all():
        raise InputError(f"{embedder.name} returned embeddings that are not finite in float16.")
    # The file stores float16, so rounding here makes a save and load lossless.
    return embeddings.astype(np.float16).astype(np.float32)


def build_frame(env: VectorEnv, scheme: KeyScheme, rows: Sequence[Row]) -> pd.DataFrame:
    """Returns the columns of `rows`, without embeddings."""
    # Key fields that an imported table lacks are null, so an env's files have the same columns.
    columns = {
        field.name: decode_values(field, np.full(len(rows), NULL)) for field in env.key_fields
    }
    codes = np.array([row.key for row in rows], dtype=np.int64)
    for index, field in enumerate(scheme.fields):
        columns[field.name] = decode_values(field, codes[:, index])
    if not scheme.fields:
        columns["observation"] = pd.Series([row.observation for row in rows], dtype=object)
    if reserved_names := [name for name in COLUMN_TYPES if name in columns]:
        raise InputError(
            f"{env.name} has a key field {reserved_names[0]!r}, which is a reserved column name."
        )
    for name, dtype in COLUMN_TYPES.items():
        columns[name] = pd.array([getattr(row, name) for row in rows], dtype=dtype)
    return pd.DataFrame(columns)
