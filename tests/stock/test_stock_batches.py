"""RLlib's runners and connectors produce the same batches as the vectorized pipeline."""

import pytest
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils.minibatch_utils import ShardEpisodesIterator

from helpers.shifts_env import SHIFTS, make_shifts_dataset
from helpers.stock import (
    SEPARATE_MODULES,
    SHARED_MODULE,
    TEAM_MODULE,
    add_method,
    compute_losses,
    every_pipeline,
    get_agent_steps,
    get_teams,
    glc_and_lg_tom,
    make_learner_batches,
    make_ppo_config,
    sync_runner_weights,
    team_and_separate_modules,
)
from helpers.teams import TeamHarness, assert_close, get_learner, perturb_parameters, tensors_differ
from rllib_langcomm import columns as col
from rllib_langcomm.losses.contrastive import compute_contrastive_loss
from rllib_langcomm.methods import METHODS
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.networks.layers import gather_last_axis
from rllib_langcomm.training.rollout_collector import RolloutCollector

NUM_STEPS = 10
"""Two episodes of four steps, and half of a third."""
PARTITION_INVARIANT_SETTINGS = {"centre_values": False, "rehearsal": 0}
"""Disables the features that depend on how steps are partitioned into modules and rows."""


def collect_vectorized_batch(harness):
    collector = RolloutCollector(harness.team, harness.config.make_env(1, 0), seed=0, explore=False)
    return harness.run_connectors(
        tree.map_structure(torch.from_numpy, collector.collect_fragment(NUM_STEPS).batch)
    )


def collect_stock_batches(algorithm, harness):
    """Uses the harness's weights. With the same seed and no exploration, the steps are equal."""
    for team in get_teams(algorithm).values():
        team.load_state_dict(harness.team.state_dict())
    sync_runner_weights(algorithm)
    return make_learner_batches(
        algorithm, algorithm.env_runner.sample(num_timesteps=NUM_STEPS, explore=False)
    )


def perturb_teams(algorithm):
    for team in get_teams(algorithm).values():
        perturb_parameters(team, 0.15)
    sync_runner_weights(algorithm)
    return algorithm


@every_pipeline
@glc_and_lg_tom
def test_losses_match_vectorized_pipeline(pipeline, method, build_algorithm):
    settings = PARTITION_INVARIANT_SETTINGS | {"centre_values": pipeline != SEPARATE_MODULES}
    harness = TeamHarness(method, **settings)
    algorithm = build_algorithm(add_method(make_ppo_config(pipeline), method, **settings))
    expected = harness.compute_losses_and_gradients(collect_vectorized_batch(harness))
    batches = collect_stock_batches(algorithm, harness)
    module_losses = [
        compute_losses(algorithm, module_id, batch) for module_id, batch in batches.items()
    ]
    names = {term.name for term in harness.catalog.terms}
    assert all(losses.keys() == names for losses in module_losses)
    assert expected["language"] > 0.1
    # In a shared module's batch, each message recurs as a negative in every teammate's row.
    for name in names - ({"contrastive"} if pipeline == SHARED_MODULE else set()):
        assert_close(torch.stack([losses[name] for losses in module_losses]).mean(), expected[name])


@pytest.mark.parametrize(
    ("pipeline", "method"), [(TEAM_MODULE, "LGToM"), (SEPARATE_MODULES, "GLC")]
)
def test_padding_does_not_affect_losses(pipeline, method, build_algorithm):
    configs = (
        add_method(make_ppo_config(pipeline, max_seq_len=length), method, rehearsal=0)
        for length in (4, 16)
    )
    short_algorithm, long_algorithm = map(build_algorithm, configs)
    harness = TeamHarness(method)
    short_batches = collect_stock_batches(short_algorithm, harness)
    for module_id, batch in collect_stock_batches(long_algorithm, harness).items():
        padding = ~batch[Columns.LOSS_MASK]
        assert padding.any()
        for column in batch.values():
            if torch.is_tensor(column) and column.is_floating_point():
                column[padding] = torch.rand_like(column[padding])
        assert_close(
            compute_losses(long_algorithm, module_id, batch),
            compute_losses(short_algorithm, module_id, short_batches[module_id]),
        )


@every_pipeline
def test_truncation_bootstraps_and_termination_does_not(pipeline, build_algorithm):
    # With lambda_=0, targets are one-step returns, independent of RLlib's sequence boundaries.
    harness = TeamHarness("AEComm", SHIFTS, lambda_=0, **PARTITION_INVARIANT_SETTINGS)
    config = make_ppo_config(pipeline, SHIFTS, max_seq_len=2).training(lambda_=0)
    algorithm = build_algorithm(add_method(config, "AEComm", **PARTITION_INVARIANT_SETTINGS))
    vectorized_batch, batches = (
        collect_vectorized_batch(harness),
        collect_stock_batches(algorithm, harness).values(),
    )
    bootstrap_values = []
    for agent_index in range(3):
        targets = get_agent_steps(agent_index, col.VALUE_TARGETS, *batches)
        assert_close(targets, get_agent_steps(agent_index, col.VALUE_TARGETS, vectorized_batch))
        bootstrap_values.append(targets[:, 0] - get_agent_steps(agent_index, col.REWARDS, *batches))
    early, punctual, late = (values.abs() > 1e-4 for values in bootstrap_values)
    assert early.tolist() == [True, False] * 3
    assert punctual.tolist() == [True, True, True, False] * 2 + [True, True]
    assert late.tolist() == [True] * NUM_STEPS


def sample_from_mid_episode(algorithm):
    algorithm.env_runner.sample(num_timesteps=1)
    return algorithm.env_runner.sample()


def assert_replay_matches_samples(algorithm, episodes):
    for module_id, batch in make_learner_batches(algorithm, episodes).items():
        outputs, mask = (
            get_learner(algorithm).module[module_id].forward_train(batch),
            batch[col.MASK],
        )
        assert gather_last_axis(batch[col.ACTION_MASK], batch[col.ACTIONS])[mask].all()
        for policy, sample_column, logp_column in (
            (col.LOG_POLICY, col.ACTIONS, col.ACTION_LOGP),
            (col.CHOICE_LOG_POLICY, col.CHOICES, col.CHOICE_LOGP),
        ):
            if policy in outputs:
                assert_close(
                    gather_last_axis(outputs[policy], batch[sample_column])[mask],
                    batch[logp_column][mask],
                )
        assert_close(outputs[col.MESSAGES][mask], batch[col.MESSAGES][mask])


@pytest.mark.parametrize(
    ("pipeline", "method"),
    [(TEAM_MODULE, method) for method in METHODS]
    + [(SEPARATE_MODULES, method) for method in ("GLC", "LGToM", "NoComm", "VQVIB", "LangGround")]
    + [(SHARED_MODULE, "LGToM")],
)
def test_replayed_logp_matches_sampled_for_each_method(pipeline, method, build_algorithm, tmp_path):
    make_shifts_dataset().save(path := tmp_path / "shifts.parquet")
    config = add_method(
        make_ppo_config(pipeline, SHIFTS, max_seq_len=3), method, dataset=path, lookup="nearest"
    )
    algorithm = perturb_teams(build_algorithm(config))
    assert_replay_matches_samples(algorithm, sample_from_mid_episode(algorithm))
    learner_metrics = algorithm.train()["learners"]
    assert all(
        learner_metrics[module_id]["gradient_norm"] > 0 for module_id in get_teams(algorithm)
    )


@team_and_separate_modules
def test_replayed_logp_matches_sampled_with_action_masks(pipeline, build_algorithm):
    algorithm = perturb_teams(
        build_algorithm(add_method(make_ppo_config(pipeline, "usar"), "AEComm"))
    )
    assert_replay_matches_samples(algorithm, sample_from_mid_episode(algorithm))


@team_and_separate_modules
def test_replayed_logp_matches_sampled_for_sharded_episodes(pipeline, build_algorithm):
    algorithm = perturb_teams(build_algorithm(add_method(make_ppo_config(pipeline), "LGToM")))
    shards = list(ShardEpisodesIterator(sample_from_mid_episode(algorithm), 2, 1))
    assert sum(map(len, shards)) > 3
    for shard in shards:
        assert_replay_matches_samples(algorithm, shard)


@team_and_separate_modules
def test_policy_gradient_reaches_speaker_only_in_team_module(pipeline, build_algorithm):
    algorithm = perturb_teams(build_algorithm(add_method(make_ppo_config(pipeline), "GLC")))
    for module_id, batch in make_learner_batches(algorithm, algorithm.env_runner.sample()).items():
        speaker_weight = get_teams(algorithm)[module_id].agents[0].speaker.layers[-1].weight
        losses = compute_losses(algorithm, module_id, batch)
        policy_gradient, language_gradient = (
            torch.autograd.grad(
                losses[term], speaker_weight, retain_graph=True, materialize_grads=True
            )[0]
            for term in ("policy", "language")
        )
        assert policy_gradient.any() == (pipeline == TEAM_MODULE)
        assert language_gradient.any()


def test_agent_module_uses_received_codes_as_contrastive_positives(build_algorithm):
    algorithm = perturb_teams(build_algorithm(add_method(make_ppo_config(SEPARATE_MODULES), "GLC")))
    batches = make_learner_batches(algorithm, algorithm.env_runner.sample())
    module_id, teammate_id, _ = batches
    batch, phi = (
        batches[module_id],
        get_teams(algorithm)[module_id].agents[0].heads[col.MEANINGS].layers,
    )
    own_codes = get_learner(algorithm).module[module_id].forward_train(batch)[col.CODES].dense()
    teammate_mask = batches[teammate_id][col.MASK]
    assert tensors_differ(own_codes[teammate_mask], batch[col.MESSAGES][teammate_mask])
    assert torch.equal(
        batch[col.MESSAGES][teammate_mask], batches[teammate_id][col.MESSAGES][teammate_mask]
    )

    meanings = IndexedTensor.from_dense(phi(batch[col.MESSAGES]))
    expected = compute_contrastive_loss(
        meanings, batch[col.POSITIVE_MASK], batch[col.PRESENT], 0.1, anchors=batch[col.MASK]
    )
    assert expected > 0
    assert_close(compute_losses(algorithm, module_id, batch)["contrastive"], expected)
