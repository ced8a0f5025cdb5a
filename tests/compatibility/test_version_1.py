"""Files written by release 0.1.0 open with the same contents.

`data/version_1.tar.xz` was written by that release and is never regenerated. It holds four
checkpoints after three iterations, the dataset that they trained on, that dataset's journal and an
export. `expected/` has the values that the release read from them. Parameters are stored there by
index, because optimizer state is positional and parameter names may be migrated.
"""

import json
import pkgutil
import re
import shutil
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm

from helpers.mock_server import get_prompt
from langcomm_data.dataset import load_dataset
from rllib_langcomm import METHODS, load_team
from rllib_langcomm import columns as col
from rllib_langcomm.export.runtime import ExportedAgent
from rllib_langcomm.training.rollout_collector import Rollout

VECTORIZED_CHECKPOINTS = ["glc", "lg_tom"]
STOCK_CHECKPOINTS = ["team_module", "agent_modules"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    directory = tmp_path_factory.mktemp("version_1")
    with tarfile.open(Path(__file__).with_name("data") / "version_1.tar.xz") as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture
def restore(release, ray_cluster):
    algorithms = []

    def restore_algorithm(name):
        algorithms.append(Algorithm.from_checkpoint(str(release / name)))
        return algorithms[-1]

    yield restore_algorithm
    for algorithm in algorithms:
        algorithm.stop()


def load_expected(release, name, prefix):
    with np.load(release / "expected" / f"{name}.npz") as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def get_learner_tensors(algorithm):
    """Returns every parameter and every tensor of optimizer state, keyed by index."""
    learner, tensors = algorithm.learner_group._learner, {}
    for module_id, module in learner.module.items():
        for index, parameter in enumerate(module.parameters()):
            tensors[f"parameters/{module_id}/{index}"] = parameter.detach().numpy().copy()
    for name, optimizer in learner._named_optimizers.items():
        for index, state in optimizer.state_dict()["state"].items():
            for key, value in state.items():
                tensors[f"optimizers/{name}/{index}/{key}"] = torch.as_tensor(value).numpy().copy()
    return tensors


def assert_same_tensors(actual, expected, tolerance=0.0):
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_allclose(actual[key], value, rtol=tolerance, atol=tolerance, err_msg=key)


def test_files_hold_no_absolute_path(release):
    for path in release.rglob("*.*"):
        assert not re.search(rb"/(home|root|tmp|usr|work|Users)/", path.read_bytes()), path.name


@pytest.mark.parametrize("name", VECTORIZED_CHECKPOINTS + STOCK_CHECKPOINTS)
def test_restore_loads_every_learner_and_runner_tensor(name, release, restore):
    algorithm = restore(name)
    assert_same_tensors(get_learner_tensors(algorithm), load_expected(release, name, "saved/"))
    ((module_id, module),) = algorithm.learner_group._learner.module.items()
    runner_module = algorithm.env_runner.module
    runner_module = runner_module[module_id] if name == "agent_modules" else runner_module
    runner_weights, learner_weights = runner_module.state_dict(), module.state_dict()
    assert runner_weights
    for key, weight in runner_weights.items():
        assert torch.equal(weight, learner_weights[key]), key


@pytest.mark.parametrize("name", VECTORIZED_CHECKPOINTS)
def test_next_update_matches_the_release(name, release, restore):
    algorithm = restore(name)
    batch = load_expected(release, name, "rollout/")
    state_keys = [key for key in batch if key.startswith(f"{col.STATE_IN}/")]
    batch[col.STATE_IN] = {key.partition("/")[2]: batch.pop(key) for key in state_keys}
    sample = algorithm.env_runner.sample
    algorithm.env_runner.sample = lambda: sample() and [Rollout(batch)]
    assert algorithm.train()["num_env_steps_sampled_lifetime"] == 80
    expected = load_expected(release, name, "updated/")
    assert_same_tensors(get_learner_tensors(algorithm), expected, tolerance=1e-4)


@pytest.mark.parametrize("name", STOCK_CHECKPOINTS)
def test_stock_checkpoint_continues_training(name, release, restore):
    algorithm = restore(name)
    assert algorithm.train()["training_iteration"] == 4
    updated, saved = get_learner_tensors(algorithm), load_expected(release, name, "saved/")
    for key, value in saved.items():
        if key.endswith("/step"):
            assert updated[key] > value, key
        elif key.startswith("parameters/"):
            assert 0 < np.abs(updated[key] - value).max() < 0.02, key


@pytest.mark.parametrize("name", VECTORIZED_CHECKPOINTS)
def test_load_team_reads_every_parameter_and_setting(name, release):
    trained = load_team(release / name)
    parameters = {str(i): p.detach().numpy() for i, p in enumerate(trained.team.parameters())}
    expected = load_expected(release, name, "saved/parameters/default_policy/")
    assert_same_tensors(parameters, expected)
    stored_settings = json.loads((release / name / "team.json").read_text())["settings"]
    settings = trained.team.settings.model_dump(mode="json")
    assert {key: settings[key] for key in stored_settings} == stored_settings
    assert trained.description.env_steps == 60


def assert_same_dataset(path, release):
    expected = json.loads((release / "expected" / "dataset.json").read_text())
    dataset = load_dataset(path)
    info = dataset.info.model_dump(mode="json")
    assert {key: info[key] for key in expected["info"]} == expected["info"]
    assert json.loads(dataset.frame.to_json(orient="records")) == expected["rows"]
    for column, embeddings in expected["embeddings"].items():
        texts = dataset.texts(column)
        assert dict(zip(texts.sentences, texts.embeddings.tolist(), strict=True)) == embeddings


def test_dataset_has_every_row_and_embedding(release):
    assert_same_dataset(release / "dataset.parquet", release)


@pytest.fixture
def collect_from_journal(release, langcomm, tmp_path):
    shutil.copy(release / "dataset.parquet.journal", tmp_path)
    return partial(
        langcomm,
        "dataset",
        "collect",
        env="predator_prey",
        env_config='{"size": 3, "vision": 0, "max_steps": 4}',
        episodes=4,
        player="llm",
        model="mock",
        embedder="openai:mock",
        dimensions=12,
        out="dataset.parquet",
    )


def test_journal_rebuilds_its_dataset_with_no_request(release, collect_from_journal, server):
    result = collect_from_journal("--no-annotate")
    assert (result.status, server.chat_requests, server.embedding_requests) == (0, [], [])
    assert_same_dataset("dataset.parquet", release)


def test_only_annotation_requests_are_missing_from_journal(release, collect_from_journal, server):
    assert collect_from_journal().status == 0
    assert [get_prompt(body)[:6] for body in server.chat_requests] == ["Facts:"] * 18
    old, new = load_dataset(release / "dataset.parquet"), load_dataset("dataset.parquet")
    assert new.frame[: len(old)].equals(old.frame)


def test_info_counts_the_situations_of_a_dataset_without_stored_counts(release, langcomm):
    summary = json.loads(langcomm("dataset", "info", release / "dataset.parquet", "--json").out)
    expected = {"total": 18, "covered": summary["distinct_keys"], "described": 0}
    assert summary["situations"]["all"] == expected


@pytest.mark.parametrize(
    "path",
    [
        *("losses.alignment:Alignment", "losses.alignment:Rehearsal"),
        *("losses.bottleneck:Complexity", "losses.bottleneck:Quantization"),
        *("losses.contrastive:Contrastive", "losses.reconstruction:Reconstruction"),
        *("losses.policy:MessagePolicy", "losses.policy:MessageEntropy"),
        *("losses.theory_of_mind:BeliefPrediction", "losses.theory_of_mind:TokenGrounding"),
        *("connectors.targets:MessageTargets", "connectors.targets:BeliefTargets"),
        *("connectors.targets:TokenTargets", "connectors.influence:Influence"),
        *("connectors.neighbours:Neighbours", "connectors.rehearsal:Remembered"),
    ],
)
def test_component_pickled_by_a_script_defined_method_resolves(path):
    """Such a config is pickled by value, with references to its `losses` and `connectors`."""
    configs = [method.config_class for method in METHODS.values()]
    components = {part for config in configs for part in (*config.losses, *config.connectors)}
    assert pkgutil.resolve_name(f"rllib_langcomm.{path}") in components


def test_export_gives_the_same_actions_and_messages(release):
    agent = ExportedAgent(release / "export" / "agent_0.onnx")
    steps = json.loads((release / "expected" / "export.json").read_text())
    assert len(steps) == 8
    for step in steps:
        inbox = {sender: bytes.fromhex(message) for sender, message in step["inbox"].items()}
        observation, noise = np.float32(step["observation"]), np.float32(step["noise"])
        action, message = agent.act(observation, inbox, noise=noise)
        assert (action, message.hex()) == (step["action"], step["message"])
