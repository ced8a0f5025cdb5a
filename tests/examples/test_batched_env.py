from pathlib import Path

import pytest
import torch

from helpers.replay_graph import ReplayGraph
from langcomm_envs import InputError, make_game
from rllib_langcomm import evaluate, load_team
from rllib_langcomm.utils.torch_backend import TorchBackend

RING = "batched_env:Ring"


@pytest.fixture(autouse=True)
def add_examples_to_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")


def test_example_trains_and_opens_from_its_checkpoint(build_algorithm, tmp_path):
    algorithm = build_algorithm("IC3Net", RING, {"size": 2, "max_steps": 1})
    assert algorithm.train()["env_runners"]["episode_len_mean"] == 1
    loaded = load_team(algorithm.save_to_path(tmp_path))
    metrics = evaluate(loaded.team, loaded.config.make_env, episodes=1000)
    assert metrics["success_rate"] == pytest.approx(0.5, abs=0.06)


def test_example_replays_on_torch_tensors():
    env = make_game(RING, {"max_steps": 99}, 4).to(TorchBackend(torch.Generator()))
    env.reset()
    env.cells[...] = torch.tensor([0, 4])
    actions = torch.tensor([[2, 1]] * 4)
    with ReplayGraph() as graph:
        step = env.step(actions)
        keys = env.compute_keys(step.final.obs[:, 0])
    for _ in range(3):
        assert not step.terminated.any()
        graph.replay()
    assert step.success.all()
    assert keys.tolist() == [[4]] * 4


def test_example_validates_its_settings():
    with pytest.raises(InputError, match="size"):
        make_game(RING, {"size": 1})
