"""An iteration that is replayed by a CUDA graph's rules equals eager training. No GPU is needed."""

import pytest
import torch
import tree
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.tune.utils import flatten_dict

from helpers.replay_graph import ReplayGraph
from helpers.shifts_env import SHIFTS
from helpers.teams import (
    TINY,
    TeamHarness,
    assert_close,
    every_method,
    get_learner,
    get_learner_metrics,
    get_team,
    make_config,
    shared_and_separate_weights,
)
from rllib_langcomm import columns as col
from rllib_langcomm.losses.term import LossTerm
from rllib_langcomm.training import cuda_graph
from rllib_langcomm.training.minibatches import iterate_minibatches
from rllib_langcomm.training.optimizers import Muon, set_learning_rate
from rllib_langcomm.utils import devices

SCHEDULES = {"lr": [[0, 0.01], [200, 0]], "entropy_coeff": [[0, 0.5], [200, 0]]}


def use_device_code(monkeypatch):
    monkeypatch.setattr(devices, "HOST_DEVICE_TYPES", frozenset())


@pytest.fixture
def graphs(monkeypatch):
    """Treats the CPU as a device, and returns a list to which each captured graph is appended."""
    captured = []

    def capture_graph(function, generator):
        captured.append(ReplayGraph())
        # A tensor that is created without a device then fails, as one on the host would.
        with torch.device("meta"), captured[-1]:
            return captured[-1], function()

    use_device_code(monkeypatch)
    monkeypatch.setitem(TINY, "use_cuda_graph", True)
    monkeypatch.setattr(cuda_graph, "capture_graph", capture_graph)
    return captured


@pytest.mark.parametrize(
    ("method", "env", "settings"),
    [
        *((method, "predator_prey", {}) for method in every_method.args[1]),
        ("GLC", "usar", {"lookup": "nearest", "train_batch_size": 40, "weight_decay": 0.1}),
        ("LGToM", "coin_game", {"encoder": "conv", "num_epochs": 2, "minibatch_size": 15}),
    ],
    ids=str,
)
def test_replay_equals_eager_training_across_schedule_reset_and_restore(
    method, env, settings, graphs, build_algorithm, monkeypatch, tmp_path
):
    def train_algorithm():
        # Each fragment has 5 steps, and an episode at most 4.
        steps = {"min_sample_timesteps_per_iteration": 3 * settings.get("train_batch_size", 20)}
        algorithm = build_algorithm(method, env, **SCHEDULES, **settings, **steps)
        results = [algorithm.train()]
        algorithm.save_to_path(tmp_path)
        results.append(algorithm.train())
        algorithm.restore_from_path(tmp_path)
        results.append(algorithm.train())
        metrics = [
            get_learner_metrics(result) | {"return": result["env_runners"]["episode_return_mean"]}
            for result in results
        ]
        metrics = [{k: v for k, v in row.items() if "throughput" not in k} for row in metrics]
        return get_team(algorithm).state_dict(), metrics

    actual = train_algorithm()
    assert len(graphs) == 2 and all(weights.isfinite().all() for weights in actual[0].values())
    monkeypatch.setattr(cuda_graph.GraphedFunction, "__call__", lambda self: self._function())
    torch.testing.assert_close(actual, train_algorithm(), rtol=0, atol=0, equal_nan=True)


@every_method
@shared_and_separate_weights
def test_static_shapes_give_the_losses_and_gradients_of_the_host(method, shared, monkeypatch):
    # The replay buffer has another random stream on a device.
    harness = TeamHarness(
        method, share_weights=shared, rehearsal=0, allow_unused_settings=True, lookup="nearest"
    )
    batch = harness.collect_batch()
    expected = harness.compute_losses_and_gradients(batch)
    use_device_code(monkeypatch)
    assert_close(harness.compute_losses_and_gradients(batch), expected)


@pytest.mark.parametrize("env", ["predator_prey", "usar", "coin_game", "signal"])
@pytest.mark.parametrize("lookup", ["exact", "nearest"])
def test_dense_lookup_equals_the_host_lookup(env, lookup, monkeypatch):
    harness = TeamHarness("GLC", env, {}, num_envs=32, lookup=lookup, grounded_fraction=0.8)
    batch = harness.collect_batch(16)
    expected = harness.run_connectors(batch)[col.MESSAGE_LOOKUP_INDICES]
    use_device_code(monkeypatch)
    assert harness.run_connectors(batch)[col.MESSAGE_LOOKUP_INDICES].equal(expected)


def test_padded_muon_equals_stacked_muon(monkeypatch):
    gradients = [torch.randn(shape) for shape in [(16, 29), (48, 16), (16, 16), (20, 600)]]

    def compute_updates():
        matrices = [torch.ones_like(gradient, requires_grad=True) for gradient in gradients]
        for matrix, gradient in zip(matrices, gradients, strict=True):
            matrix.grad = gradient
        optimizer = Muon(matrices, weight_decay=0.1)
        set_learning_rate(optimizer, 0.5)
        optimizer.step()
        return matrices

    expected = compute_updates()
    use_device_code(monkeypatch)
    assert_close(compute_updates(), expected)


def test_each_epoch_has_every_fragment_once_and_later_epochs_are_shuffled():
    batch = {col.FIRST: torch.zeros(10, 5), col.STATE_IN: {"index": torch.arange(10)}}
    torch.manual_seed(0)
    minibatches = list(iterate_minibatches(batch, 3, 20, shuffle_batch_per_epoch=True))
    indices = tree.map_structure(lambda *parts: torch.cat(parts), *minibatches)[col.STATE_IN]
    assert [len(minibatch[col.FIRST]) for minibatch in minibatches] == [4] * 8
    epochs = indices["index"][:30].view(3, 10).tolist()
    assert all(sorted(epoch) == epochs[0] for epoch in epochs) and epochs[1] != epochs[2]


def test_result_has_the_metrics_and_step_counts_of_the_host(build_algorithm, request):
    def train_algorithm():
        settings = {"num_epochs": 2, "minibatch_size": 10, "min_sample_timesteps_per_iteration": 60}
        # An update has two fragments, and every episode the same length.
        result = build_algorithm("GLC", "signal", train_batch_size=40, **settings).train()
        return flatten_dict({name: result[name] for name in ("env_runners", "learners")})

    expected = train_algorithm()
    graphs = request.getfixturevalue("graphs")
    actual = train_algorithm()
    assert len(graphs) == 1
    assert {name for name in expected if "connector" not in name} == actual.keys()
    counts = [name for name in actual if "steps" in name or "num_episodes" in name]
    counts = [name for name in counts if "throughput" not in name]
    assert {name: actual[name] for name in counts} == {name: expected[name] for name in counts}
    assert actual["learners/default_policy/rehearsal_weight"] == pytest.approx(0.15)


def test_nan_in_a_replay_names_its_loss_and_the_checkpoint_still_trains(
    graphs, build_algorithm, tmp_path
):
    algorithm = build_algorithm("GLC", min_sample_timesteps_per_iteration=60)
    algorithm.train()
    algorithm.save_to_path(tmp_path)
    with torch.no_grad():
        next(get_team(algorithm).agents[0].heads[col.DECODED].parameters()).fill_(torch.nan)
    # The later iterations of the report make every loss NaN.
    with pytest.raises(FloatingPointError, match="The reconstruction loss is nan"):
        algorithm.train()
    algorithm.restore_from_path(tmp_path)
    assert get_learner_metrics(algorithm.train())["reconstruction_loss"] > 0


@pytest.mark.parametrize("optimizer_name", ["muon", "rmsprop"])
def test_checkpoint_moves_from_host_to_device_and_back(
    optimizer_name, build_algorithm, monkeypatch, tmp_path
):
    for index, host_types in enumerate([{"cpu"}, set(), {"cpu"}]):
        monkeypatch.setattr(devices, "HOST_DEVICE_TYPES", host_types)
        algorithm = build_algorithm("GLC", optimizer_name=optimizer_name, use_cuda_graph=True)
        if index:
            algorithm.restore_from_path(tmp_path / str(index - 1))
        assert algorithm.train()["num_env_steps_sampled_lifetime"] == 20 * (index + 1)
        algorithm.save_to_path(tmp_path / str(index))


class CallCountLoss(LossTerm):
    name, reads, call_count = "call_count", frozenset(), 0

    def __call__(self, batch, metrics):
        self.call_count += 1
        return batch[col.VALUES].sum() * 0 + self.call_count


class CapturableLoss(LossTerm):
    name, reads, capturable = "capturable", frozenset(), True

    def __call__(self, batch, metrics):
        metrics["constant"] = 3
        return batch[col.VALUES].square().mean()


class IdentityConnector(ConnectorV2):
    def __call__(self, *, batch, **kwargs):
        return batch


def test_user_loss_runs_eagerly_unless_it_is_capturable(graphs, build_algorithm, monkeypatch):
    config = make_config("NoComm", min_sample_timesteps_per_iteration=60)
    monkeypatch.setattr(type(config), "losses", (CallCountLoss,))
    assert get_learner_metrics(build_algorithm(config).train())["call_count_loss"] == 2
    assert not graphs
    monkeypatch.setattr(type(config), "losses", (CapturableLoss,))
    assert get_learner_metrics(build_algorithm(config).train())["constant"] == 3
    assert len(graphs) == 1


def test_external_env_user_connector_and_opt_out_run_eagerly(graphs, build_algorithm):
    configs = [
        make_config("AEComm", SHIFTS),
        make_config("LGToM", use_cuda_graph=False),
        make_config("GLC").training(learner_connector=lambda *spaces: IdentityConnector()),
    ]
    for config in configs:
        algorithm = build_algorithm(config.reporting(min_sample_timesteps_per_iteration=40))
        assert not algorithm.train()["uses_cuda_graph"] and not graphs
        assert get_learner(algorithm).env_steps == 40
