"""Converts the records of a table file to the rows of a dataset."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from langcomm_data.assemble import assemble
from langcomm_data.dataset import Dataset
from langcomm_data.embedders import Embedder
from langcomm_data.importing import cells, langground
from langcomm_data.importing.columns import normalize_column_name, score_similarity
from langcomm_data.importing.records import TableRecord, locate_errors, read_records
from langcomm_data.importing.unobserved import mask_unobserved_fields
from langcomm_data.players import Row
from langcomm_data.storage.keys import KeyScheme
from langcomm_data.storage.texts import TEXT_COLUMNS
from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import VectorEnv


@dataclass
class TableEmbedder:
    """An `Embedder` that looks up the precomputed embeddings of a table's messages."""

    name: str = f"table:{langground.EMBEDDING_COLUMN}"
    embeddings: dict[str, NDArray[np.float32]] = field(default_factory=dict)

    def add_embedding(self, text: str, cell: str) -> None:
        embedding = cells.parse_vector(langground.EMBEDDING_COLUMN, cell)
        expected_dim = len(next(iter(self.embeddings.values()), embedding))
        if len(embedding) != expected_dim:
            raise ValueError(
                f"the embedding has dimension {len(embedding)}, "
                f"but earlier rows have dimension {expected_dim}."
            )
        self.embeddings.setdefault(text, embedding)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.stack([self.embeddings[text] for text in texts])


@dataclass(frozen=True)
class ImportedTable:
    env: VectorEnv
    scheme: KeyScheme
    rows: list[Row]
    embeddings: TableEmbedder | None
    """The table's precomputed embeddings, if it has one for every sentence."""

    def to_dataset(self, embedder: Embedder) -> Dataset:
        return assemble(self.env, self.rows, embedder, "imported", self.scheme)


def read_table(
    path: Path,
    env: VectorEnv,
    encoding: str = "utf-8",
    keep_embeddings: bool = True,
    sheet: str | None = None,
) -> ImportedTable:
    """Parses every row, or raises `InputError` with the location of the first invalid one."""
    key_columns = [normalize_column_name(key_field.name) for key_field in env.key_fields]
    used_columns = [*(key_columns or ["observation"]), "action", *TEXT_COLUMNS]
    records = read_records(path, encoding, [*used_columns, *langground.COLUMNS], sheet)
    if langground.is_langground_table(_collect_columns(records)):
        _check_misnamed_columns(records, langground.get_key_columns(env), ["crop_comm"])
        records = [_convert_langground_record(env, record) for record in records]
    else:
        _check_misnamed_columns(records, key_columns, ["action", *TEXT_COLUMNS])
    columns = _collect_columns(records)
    _check_required_columns(path, env, columns)
    scheme = _infer_key_scheme(env, columns)
    use_table_embeddings = (
        keep_embeddings and langground.EMBEDDING_COLUMN in columns and "belief" not in columns
    )
    embedder = TableEmbedder() if use_table_embeddings else None

    parser, rows = _RowParser(env, scheme), []
    for record in records:
        with locate_errors(record.location):
            rows.append(row := parser.parse_row(record.cells))
            if embedder and row.message:
                embedding_cell = record.cells.get(langground.EMBEDDING_COLUMN, "")
                embedder.add_embedding(row.message, embedding_cell)
    if not any(row.message or row.belief for row in rows):
        raise InputError(f"{path} has no message and no belief in any row.")
    return ImportedTable(env, scheme, rows, embedder)


def _collect_columns(records: Sequence[TableRecord]) -> set[str]:
    return {name for record in records for name in record.cells}


def _convert_langground_record(env: VectorEnv, record: TableRecord) -> TableRecord:
    with locate_errors(record.location):
        return TableRecord(record.location, langground.convert_row(env, record.cells))


def _check_misnamed_columns(
    records: Sequence[TableRecord], key_columns: Sequence[str], other_columns: Sequence[str]
) -> None:
    """Raises if an ignored column resembles an expected one that it never occurs with."""
    expected_columns = [*key_columns, *other_columns]
    known_columns = {*expected_columns, "episode", "step", "agent", *langground.PRESENCE_FIELDS}
    # The objects of a JSON file may have different names.
    headers = dict.fromkeys(tuple(record.cells) for record in records)
    for column in dict.fromkeys(name for header in headers for name in header):
        if column in known_columns:
            continue
        neighbors = {name for header in headers if column in header for name in header}
        scores = {
            name: score_similarity(column, name, name in key_columns) for name in expected_columns
        }
        expected = max(scores, key=scores.__getitem__, default=None)
        if expected and scores[expected] and expected not in neighbors:
            location = next(record.location for record in records if column in record.cells)
            raise InputError(
                f"{location}: the column {expected!r} is missing, and {column!r} would be ignored. "
                f"Rename it to {expected!r}, or remove it."
            )


def _check_required_columns(path: Path, env: VectorEnv, columns: Collection[str]) -> None:
    """Requires at least one key column, the `action` column and at least one text column."""
    key_names = [key_field.name for key_field in env.key_fields]
    missing_groups = [
        group
        for group in (key_names or ["observation"], ["action"], TEXT_COLUMNS)
        if not any(normalize_column_name(name) in columns for name in group)
    ]
    if missing_groups:
        raise InputError(
            f"For {env.name}, {path} requires a column {' or '.join(missing_groups[0])}. "
            f"Found: {', '.join(sorted(columns))[:300]}."
        )


def _infer_key_scheme(env: VectorEnv, columns: Collection[str]) -> KeyScheme:
    env_names = [key_field.name for key_field in env.key_fields]
    names = [name for name in env_names if normalize_column_name(name) in columns]
    presence_fields = {
        name: source
        for name, source in langground.PRESENCE_FIELDS.items()
        if name in columns and name not in env_names and source in env_names and source not in names
    }
    return KeyScheme.from_field_names(env, [*names, *presence_fields], presence_fields)


class _RowParser:
    """Memoizes the cell parsers, since keys, actions and agents have few distinct values."""

    def __init__(self, env: VectorEnv, scheme: KeyScheme) -> None:
        self._env = env
        self._key_parsers = [
            (key.name, normalize_column_name(key.name), cache(partial(cells.parse_key_code, key)))
            for key in scheme.fields
        ]
        self._parse_action = cache(partial(cells.parse_action, env))
        self._parse_agent = cache(partial(cells.parse_agent, env))

    def parse_row(self, row: Mapping[str, str]) -> Row:
        def get_cell(column: str) -> str:
            return row.get(column, "")

        codes = {name: parse(get_cell(column)) for name, column, parse in self._key_parsers}
        return Row(
            key=tuple(mask_unobserved_fields(self._env, codes).values()),
            message=cells.parse_sentence("message", get_cell("message")),
            belief=cells.parse_sentence("belief", get_cell("belief")),
            action=self._parse_action(get_cell("action")),
            # Training does not read these three, so a value such as "run 7" becomes null.
            agent=self._parse_agent(get_cell("agent")),
            episode=cells.parse_integer(get_cell("episode")),
            step=cells.parse_integer(get_cell("step")),
            observation=None if codes else self._parse_observation(get_cell("observation")),
        )

    def _parse_observation(self, cell: str) -> NDArray[np.float32]:
        observation = cells.parse_vector("observation", cell)
        expected_size = np.prod(self._env.observation_space.shape)
        if len(observation) != expected_size:
            raise ValueError(f"observation has size {len(observation)}, expected {expected_size}.")
        return observation
