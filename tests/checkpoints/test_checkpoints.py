"""A moved checkpoint resumes its run, and a damaged one is rejected by name."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers.teams import assert_close, capture_samples, get_team, make_config
from langcomm_data.dataset import list_builtin_datasets
from langcomm_envs import InputError
from rllib_langcomm import columns as col
from rllib_langcomm import find_checkpoints, load_team
from rllib_langcomm.checkpoints.team_files import write_team_files


def test_restore_in_new_process_gives_the_same_next_update(build_algorithm, tmp_path):
    dataset = Path(
        shutil.copy(list_builtin_datasets()["builtin:signal"], tmp_path / "talk.parquet")
    )
    algorithm = build_algorithm(
        "GLC",
        "signal",
        dataset=str(dataset),
        optimizer_name="muon",
        lr=[[0, 0.01], [100, 0.0]],
        reconstruction_weight=[[0, 0.0], [100, 1.0]],
    )
    samples = capture_samples(algorithm)
    for _ in range(2):
        algorithm.train()
    algorithm.save_to_path(tmp_path / "saved")
    algorithm.train()
    (tmp_path / "rollouts.pkl").write_bytes(pickle.dumps(samples[-1]))
    dataset.unlink()
    moved = (tmp_path / "saved").rename(tmp_path / "moved")

    command = [sys.executable, Path(__file__).with_name("resume.py"), moved, tmp_path]
    subprocess.run(command, check=True, env=os.environ | {"HOME": str(tmp_path)})

    result, (resumed_rollout,) = pickle.loads((tmp_path / "result.pkl").read_bytes())
    assert result["reconstruction_weight"] == pytest.approx(0.6)
    resumed = load_team(tmp_path / "resumed")
    assert resumed.description.env_steps == 60
    # Requires the learning rate schedule, Muon's momentum and Adam's moments to be restored.
    assert_close(resumed.team.state_dict(), get_team(algorithm).state_dict())
    assert not np.array_equal(resumed_rollout.batch[col.OBS], samples[0][0].batch[col.OBS])


@pytest.fixture
def checkpoint(tmp_path):
    config = make_config("GLC", "signal", language_weight=1.0)
    weights = {
        name: w.numpy() for name, w in config.build_catalog().build_team().state_dict().items()
    }
    write_team_files(
        tmp_path,
        config.build_metadata(0),
        weights,
        list_builtin_datasets()["builtin:signal"].read_bytes(),
    )
    return tmp_path


def update_metadata(directory, change):
    metadata = json.loads((directory / "team.json").read_text())
    (directory / "team.json").write_text(json.dumps(metadata | change))


@pytest.mark.parametrize("name", ["team.json", "team.npz", "dataset.parquet"])
@pytest.mark.parametrize("corruption", ["deleted", "emptied", "halved", "overwritten"])
def test_damaged_checkpoint_is_rejected_by_name(checkpoint, name, corruption):
    content = (checkpoint / name).read_bytes()
    (checkpoint / name).unlink()
    corrupted_content = {
        "emptied": b"",
        "halved": content[: len(content) // 2],
        "overwritten": b"x" * 99,
    }
    if corruption in corrupted_content:
        (checkpoint / name).write_bytes(corrupted_content[corruption])
    with pytest.raises(InputError, match=checkpoint.name):
        load_team(checkpoint)


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"format_version": 2}, "newer format; upgrade"),
        ({"method": "GLX"}, "Unknown method 'GLX'"),
        ({"settings": {"hidden_size": 8}}, "do not fit"),
        ({"settings": {"colour": 8}}, "colour"),
    ],
)
def test_incompatible_metadata_is_rejected(checkpoint, change, expected_message):
    update_metadata(checkpoint, change)
    with pytest.raises(InputError, match=expected_message):
        load_team(checkpoint)


def test_find_checkpoints_returns_latest_of_each_trial(tmp_path):
    directories = ["a/checkpoint_000009", "a/checkpoint_000010", "b/checkpoint_000001", "b/best"]
    for directory in directories:
        (tmp_path / directory).mkdir(parents=True)
        (tmp_path / directory / "team.json").touch()
    (unfinished := tmp_path / "b/checkpoint_000002").mkdir()
    assert set(find_checkpoints(tmp_path)) == {
        tmp_path / directory for directory in directories[1:]
    }
    assert find_checkpoints(tmp_path / directories[0]) == [tmp_path / directories[0]]
    with pytest.raises(InputError, match="no checkpoint"):
        find_checkpoints(unfinished)
