import io
import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.datasets import get_column, make_dataset
from helpers.mock_server import make_embedding
from langcomm_data import dataset as dataset_module
from langcomm_data.dataset import Dataset, find_builtin_dataset, load_dataset
from langcomm_data.players import Row
from langcomm_data.storage import parquet
from langcomm_envs import NULL, InputError, make_game

ROWS = [
    Row((0, 1, NULL, NULL), "Nothing here.", "It is elsewhere.", 4, agent=0, episode=0, step=0),
    Row((2, 2, 3, 1), "Found it!", None, 2, agent=1, episode=0, step=0),
    Row((4, 4, NULL, NULL), "Nothing here.", "It is elsewhere."),
    Row((1, 1, NULL, NULL), "Garbled", "Garbled", 4, invalid=True),
]

sentences = st.none() | st.sampled_from(["a", "b", "NA"]) | st.text(min_size=1)
coordinates = st.integers(0, 4)
keys = st.tuples(coordinates, coordinates, st.integers(NULL, 4), st.integers(NULL, 4))
row_strategy = st.builds(
    Row, keys, sentences, sentences, st.none() | coordinates, invalid=st.booleans()
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(row_strategy, min_size=1, max_size=12))
def test_serialization_preserves_keys_actions_and_embeddings(rows):
    dataset = Dataset.from_bytes(make_dataset(rows).to_bytes())
    names, codes = dataset.compute_keys(make_game("predator_prey"))
    assert names == ("row", "col", "prey_row", "prey_col")
    assert codes.tolist() == [list(row.key) for row in rows]
    assert get_column(dataset.frame, "action") == [row.action for row in rows]
    for name in ("message", "belief"):
        texts = dataset.texts(name)
        assert texts.embeddings.dtype == np.float32
        assert len(set(texts.sentences)) == len(texts.sentences) == len(texts.embeddings)
        for row, index in zip(rows, texts.index, strict=True):
            text = None if row.invalid else getattr(row, name)
            if text is None:
                assert index == -1
            else:
                assert texts.sentences[index] == text
                assert texts.embeddings[index].tolist() == make_embedding(text)


def test_embeddings_match_rows_across_row_groups(monkeypatch):
    monkeypatch.setattr(parquet, "_PAGE_BYTES", 24 * 700)
    messages = [f"line {i * i % 1999}" if i % 7 else None for i in range(5000)]
    content = make_dataset([Row((0, 0, NULL, NULL), text) for text in messages]).to_bytes()
    assert pq.ParquetFile(io.BytesIO(content)).num_row_groups == 8
    texts = Dataset.from_bytes(content).texts("message")
    assert texts.embeddings[texts.index[texts.index >= 0]].tolist() == [
        make_embedding(text) for text in messages if text
    ]


def test_pandas_reads_key_values_instead_of_codes(tmp_path):
    rows = [Row((1, 4, 3), "Bomb five.", None, 0), Row((4, NULL, NULL), None, "Empty.")]
    make_dataset(rows, "usar").save(tmp_path / "d.parquet")
    frame = pd.read_parquet(tmp_path / "d.parquet")
    assert get_column(frame, "room") == [3, 8]
    assert get_column(frame, "bomb") == [5, None]
    assert get_column(frame, "colours") == ["red green", None]
    assert frame["message_embedding"][0].tolist() == make_embedding("Bomb five.")
    assert frame["message_embedding"].isna().tolist() == [False, True]


def test_repeated_embedding_compresses_to_under_16_bytes():
    distinct_rows = [Row((0, 0, NULL, NULL), f"line {i}") for i in range(200)]
    repeated_rows = [distinct_rows[i] for i in np.random.default_rng(0).integers(200, size=2000)]
    base_size, total_size = (
        len(make_dataset(rows, embedding_dim=384).to_bytes())
        for rows in (distinct_rows, distinct_rows + repeated_rows)
    )
    assert (total_size - base_size) / len(repeated_rows) < 16


def test_failed_save_keeps_existing_file_and_removes_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "d.parquet"
    path.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(InputError, match=r"d\.parquet: No space left"):
        make_dataset(ROWS).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def make_table_rewriter(transform):
    def corrupt_file(content):
        sink = io.BytesIO()
        pq.write_table(transform(pq.read_table(io.BytesIO(content))), sink)
        return sink.getvalue()

    return corrupt_file


def make_metadata_rewriter(fields):
    return make_table_rewriter(
        lambda table: table.replace_schema_metadata({"langcomm": json.dumps(fields)})
    )


def flip_embedding_bit(content):
    chunk = pq.ParquetFile(io.BytesIO(content)).metadata.row_group(0).column(11)
    last_offset = chunk.data_page_offset + chunk.total_compressed_size - 1
    return content[:last_offset] + bytes([content[last_offset] ^ 1]) + content[last_offset + 1 :]


@pytest.mark.parametrize(
    ("corrupt_file", "expected_message"),
    [
        (lambda content: b"", "corrupt"),
        (lambda content: b"row,col\n1,2\n", "corrupt"),
        (lambda content: content[:-100], "corrupt"),
        (flip_embedding_bit, "checksum"),
        (
            make_table_rewriter(lambda table: table.replace_schema_metadata()),
            "without dataset metadata",
        ),
        (make_table_rewriter(lambda table: table.drop_columns("prey_row")), "no column 'prey_row'"),
        (make_table_rewriter(lambda table: table.slice(0, 0)), "no rows"),
        (make_metadata_rewriter({"format_version": 2}), "format version 2, but"),
        (make_metadata_rewriter({"format_version": 1}), "corrupt"),
    ],
)
def test_invalid_file_error_includes_path_and_reason(tmp_path, corrupt_file, expected_message):
    path = tmp_path / "bad.parquet"
    path.write_bytes(corrupt_file(make_dataset(ROWS).to_bytes()))
    with pytest.raises(InputError, match=rf"bad\.parquet.*{expected_message}"):
        load_dataset(path)


def test_missing_file_error_includes_path(tmp_path):
    with pytest.raises(InputError, match=r"missing\.parquet: No such file"):
        load_dataset(tmp_path / "missing.parquet")


def test_check_env_ignores_episode_length_and_reward_settings():
    dataset = make_dataset([Row((0, NULL, NULL), "Clear.")], "usar")
    dataset.check_env(make_game("usar", {"max_steps": 7, "time_penalty": 0.5}))
    with pytest.raises(InputError, match="rules 'reference', not 'scout'"):
        dataset.check_env(make_game("usar", {"rules": "scout"}))
    with pytest.raises(InputError, match="made for usar, not for coin_game"):
        dataset.check_env(make_game("coin_game"))


def test_builtin_datasets_are_found_by_name_and_by_env(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset_module, "BUILTIN_DIRECTORY", tmp_path)
    make_dataset(ROWS[:1], vision=0).save(tmp_path / "vision_0.parquet")
    make_dataset(ROWS, vision=1).save(tmp_path / "vision_1.parquet")
    assert find_builtin_dataset(make_game("predator_prey", {"max_steps": 9})) == "builtin:vision_1"
    assert find_builtin_dataset(make_game("predator_prey", {"vision": 2})) is None
    assert len(load_dataset("builtin:vision_0")) == 1
    with pytest.raises(InputError, match="Did you mean 'builtin:vision_1'"):
        load_dataset("builtin:vison_1")


def test_coverage_counts_keys_with_a_valid_sentence():
    rows = [Row((0,), "Any action."), Row((1,), "One.", action=2), Row((2,), "?", invalid=True)]
    coverage = make_dataset(rows, "signal").info.coverage
    assert coverage.key == pytest.approx(2 / 4, abs=0.04)
    assert coverage.key_and_action == pytest.approx(1 / 4 + 1 / 16, abs=0.04)
