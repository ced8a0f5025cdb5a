"""Serializes a dataset as one Parquet file, with the metadata as JSON in its schema."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from langcomm_data.storage.metadata import FORMAT_VERSION, DatasetInfo
from langcomm_data.storage.texts import TEXT_COLUMNS, TextColumn, Texts, index_sentences
from langcomm_envs.errors import InputError
from langcomm_envs.validation import parse_model

COLUMN_TYPES = {
    "episode": "Int64",
    "step": "Int64",
    "agent": "Int64",
    "action": "Int64",
    "message": "string",
    "belief": "string",
    "invalid": "bool",
}
"""The columns of every dataset, in addition to its key fields and embeddings."""

_METADATA_KEY = b"langcomm"
_EMBEDDING_TYPE = pa.list_(pa.float16())
# Parquet cannot deduplicate embeddings across rows, but zstd can, within one page and one window.
# Level 20 is the lowest whose window covers a page. It is slow, so large files use a fast level.
_PAGE_BYTES = 32 << 20
_HIGH_COMPRESSION_LEVEL, _FAST_COMPRESSION_LEVEL = 20, 3
_MAX_HIGH_COMPRESSION_PAGES = 2


def encode_dataset(
    info: DatasetInfo, frame: pd.DataFrame, texts: Mapping[TextColumn, Texts]
) -> bytes:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    schema = table.schema.with_metadata(
        {**table.schema.metadata, _METADATA_KEY: info.model_dump_json()}
    )
    embedding_arrays = {}
    for column in TEXT_COLUMNS:
        schema = schema.append(pa.field(f"{column}_embedding", _EMBEDDING_TYPE))
        sentence_count, embedding_dim = texts[column].embeddings.shape
        offsets = np.arange(sentence_count + 1, dtype=np.int32) * embedding_dim
        values = texts[column].embeddings.astype(np.float16).ravel()
        embedding_arrays[column] = pa.ListArray.from_arrays(offsets, values)
    max_embedding_dim = max(1, *(text.embeddings.shape[1] for text in texts.values()))
    rows_per_page = _PAGE_BYTES // (2 * max_embedding_dim)
    is_small = len(frame) <= _MAX_HIGH_COMPRESSION_PAGES * rows_per_page

    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        compression_level=_HIGH_COMPRESSION_LEVEL if is_small else _FAST_COMPRESSION_LEVEL,
        use_dictionary=list(frame.columns),
        data_page_size=2 * _PAGE_BYTES,
        max_rows_per_page=rows_per_page,
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for start in range(0, len(frame), rows_per_page):
            columns = table.slice(start, rows_per_page).columns
            for column in TEXT_COLUMNS:
                index = texts[column].index[start : start + rows_per_page]
                columns.append(embedding_arrays[column].take(pa.array(index, mask=index < 0)))
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))
    return sink.getvalue().to_pybytes()


def decode_dataset(
    content: bytes, name: str
) -> tuple[DatasetInfo, pd.DataFrame, dict[TextColumn, Texts]]:
    with _convert_read_errors(name):
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        info = _parse_info(file.schema_arrow, name)
        embedding_columns = sorted(f"{column}_embedding" for column in TEXT_COLUMNS)
        stored_columns = file.schema_arrow.names
        required = (*COLUMN_TYPES, *embedding_columns, *(info.key_fields or ["observation"]))
        if missing := [column for column in required if column not in stored_columns]:
            raise ValueError(f"it has no column {missing[0]!r}")
        if not file.metadata.num_rows:
            raise ValueError("it has no rows")
        frame_columns = [column for column in stored_columns if column not in embedding_columns]
        frame = file.read(frame_columns).to_pandas().astype(COLUMN_TYPES).reset_index(drop=True)
        return info, frame, {column: _read_texts(file, frame, column) for column in TEXT_COLUMNS}


def read_info(path: Path) -> DatasetInfo:
    """Reads the metadata without reading the rows."""
    with _convert_read_errors(str(path)):
        return _parse_info(pq.read_schema(path), str(path))


@contextmanager
def _convert_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise _make_corrupt_file_error(name, error) from error


def _make_corrupt_file_error(name: str, cause: Exception) -> InputError:
    reason = str(cause).strip().partition("\n")[0]
    return InputError(f"The dataset {name} is corrupt, or is not a dataset file: {reason}")


def _parse_info(schema: pa.Schema, name: str) -> DatasetInfo:
    if _METADATA_KEY not in (schema.metadata or {}):
        raise InputError(
            f"{name} is a Parquet file without dataset metadata. "
            "Save it as CSV and use `langcomm dataset import`."
        )
    fields = json.loads(schema.metadata[_METADATA_KEY])
    if fields["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The dataset {name} has format version {fields['format_version']}, but the latest "
            f"supported version is {FORMAT_VERSION}. Upgrade rllib-langcomm."
        )
    try:
        return parse_model(DatasetInfo, fields, "metadata field")
    except InputError as error:
        raise _make_corrupt_file_error(name, error) from error


def _read_texts(file: pq.ParquetFile, frame: pd.DataFrame, column: TextColumn) -> Texts:
    index, sentences = index_sentences(frame, column)
    sentence_indices, first_rows = np.unique(index, return_index=True)
    first_rows = first_rows[sentence_indices >= 0]
    # Read in batches, so that memory scales with the distinct sentences and not with the rows.
    embeddings, start = np.empty((0, 0), dtype=np.float32), 0
    for batch in file.iter_batches(2048, columns=[f"{column}_embedding"], use_threads=False):
        low, high = np.searchsorted(first_rows, [start, start + len(batch)])
        if high > low:
            list_array = batch.column(0).take(first_rows[low:high] - start)
            new_embeddings = np.stack(list_array.to_numpy(zero_copy_only=False), dtype=np.float32)
            if new_embeddings.ndim != 2 or not np.isfinite(new_embeddings).all():
                raise ValueError(f"a {column} has no finite embedding")
            if low == 0:
                embeddings = np.empty((len(sentences), new_embeddings.shape[1]), dtype=np.float32)
            embeddings[low:high] = new_embeddings
        start += len(batch)
    pa.default_memory_pool().release_unused()
    return Texts(index, sentences, embeddings)
