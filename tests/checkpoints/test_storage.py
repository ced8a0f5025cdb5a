"""Saves and restores through relative paths, URIs and pyarrow's file systems."""

import pytest
import torch
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow.fs import FSSpecHandler, PyFileSystem

from helpers.teams import get_learner, get_team
from langcomm_envs import InputError
from rllib_langcomm import NoComm


def assert_same_weights(restored, original):
    expected = get_team(original).state_dict()
    for team in (get_team(restored), restored.env_runner.module.team):
        torch.testing.assert_close(team.state_dict(), expected, rtol=0, atol=0)


@pytest.fixture
def trained(build_algorithm):
    algorithm = build_algorithm("NoComm", "signal", weight_decay=0.1)
    algorithm.train()
    return algorithm


@pytest.mark.parametrize("kind", ["relative", "file_uri", "memory_uri", "filesystem"])
def test_saved_location_restores(trained, build_algorithm, working_directory, kind):
    path, options = {
        "relative": ("saved", {}),
        "file_uri": ((working_directory / "saved").as_uri(), {}),
        "memory_uri": ("fsspec+memory://bucket/by_uri", {}),
        "filesystem": (
            "/bucket/saved",
            {"filesystem": PyFileSystem(FSSpecHandler(MemoryFileSystem()))},
        ),
    }[kind]
    returned_path = trained.save_to_path(path, **options)
    names = [entry.name for entry in working_directory.iterdir()]
    assert names == (["saved"] if kind in ("relative", "file_uri") else [])
    restored = build_algorithm("NoComm", "signal", seed=1)
    restored.restore_from_path(returned_path, **options)
    assert_same_weights(restored, trained)
    restored.restore_from_path(path, **options)
    loaded = NoComm.from_checkpoint(path, **options)
    assert_same_weights(loaded, trained)
    loaded.stop()


def test_trainable_save_and_restore_take_a_uri(trained, build_algorithm, working_directory):
    uri = "fsspec+memory://bucket/trainable"
    checkpoint = trained.save(uri).checkpoint
    assert not any(working_directory.iterdir())
    for source in (uri, checkpoint):
        restored = build_algorithm("NoComm", "signal", seed=1)
        restored.restore(source)
        assert_same_weights(restored, trained)


def test_unknown_uri_scheme_is_rejected(trained, working_directory):
    with pytest.raises(InputError, match="nowhere://x"):
        trained.save_to_path("nowhere://x")
    assert not any(working_directory.iterdir())


def test_restore_keeps_momentum_and_uses_the_new_weight_decay(trained, build_algorithm, tmp_path):
    restored = build_algorithm("NoComm", "signal", weight_decay=0.7)
    restored.restore_from_path(trained.save_to_path(tmp_path))
    muon, saved_muon = (
        get_learner(algorithm).get_optimizer(optimizer_name="muon")
        for algorithm in (restored, trained)
    )
    assert muon.param_groups[0]["weight_decay"] == 0.7
    torch.testing.assert_close(muon.state_dict()["state"], saved_muon.state_dict()["state"])


@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_restore_trains_with_another_optimizer(trained, build_algorithm, tmp_path, name):
    restored = build_algorithm("NoComm", "signal", optimizer_name=name)
    restored.restore_from_path(trained.save_to_path(tmp_path))
    assert_same_weights(restored, trained)
    restored.train()
    (optimizer,) = get_learner(restored)._named_optimizers.values()
    assert type(optimizer).__name__.lower() == name
    assert {int(state["step"]) for state in optimizer.state.values()} == {1}
