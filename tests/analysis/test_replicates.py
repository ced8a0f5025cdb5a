import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from helpers.protocols import write_tune_results, write_untrained_checkpoint
from rllib_langcomm.analysis.comparisons import compare_groups
from rllib_langcomm.analysis.replicates import TrialDescription, compute_group_keys, group_trials
from rllib_langcomm.analysis.statistics import Difference, compute_difference


def describe_trial(seed, **changes):
    trial = TrialDescription(Path(f"run/{seed}"), Path("run"), "GLC", "signal", {}, {}, seed, 100)
    return replace(trial, **changes)


def count_groups(*trials):
    return len(set(compute_group_keys(trials)))


@pytest.mark.parametrize(
    "changes",
    [
        {"method": "NoComm"},
        {"env": "usar"},
        {"env_config": {"size": 3}},
        {"settings": {"lr": 0.1}},
        {"env_steps": 200},
        {"unfinished": True},
    ],
)
def test_trials_that_differ_in_more_than_seed_are_not_replicates(changes):
    assert count_groups(describe_trial(0), describe_trial(1, run_directory=Path("other"))) == 1
    assert count_groups(describe_trial(0), describe_trial(1, **changes)) == 2


def test_lengths_may_differ_only_under_the_same_stop_in_one_run():
    first = describe_trial(0, stop_criteria="a")
    second = describe_trial(1, stop_criteria="a", env_steps=200)
    assert count_groups(first, second) == 1
    for changes in ({"stop_criteria": "b"}, {"stop_criteria": None}, {"run_directory": Path("x")}):
        assert count_groups(first, replace(second, **changes)) == 2
        assert count_groups(first, replace(second, env_steps=100, **changes)) == 1


def test_pbt_trials_are_not_replicates(tmp_path):
    (tmp_path / "pbt_global.txt").touch()
    assert count_groups(*(describe_trial(seed, run_directory=tmp_path) for seed in range(2))) == 2


def test_repeated_seed_is_one_replicate_and_unseeded_trials_are_distinct():
    trials = [describe_trial(seed) for seed in (0, 0, 1, None, None)]
    (group,) = group_trials(trials, [{"x": value} for value in (1, 3, 4, 5, 6)])
    assert [metrics["x"] for metrics in group.seed_metrics] == [2, 4, 5, 6]


def test_dataset_is_identified_by_content(tmp_path):
    paths = [write_untrained_checkpoint(tmp_path / str(seed), "GLC", seed=seed) for seed in (0, 1)]
    metadata = json.loads((paths[1] / "team.json").read_text())
    metadata["settings"]["dataset"] = "moved.parquet"
    (paths[1] / "team.json").write_text(json.dumps(metadata))
    assert count_groups(*map(TrialDescription.from_checkpoint, paths)) == 1
    (paths[1] / "dataset.parquet").write_text("other")
    assert count_groups(*map(TrialDescription.from_checkpoint, paths)) == 2


def test_difference_matches_scipy_welch_interval():
    rng = np.random.default_rng(0)
    for _ in range(20):
        samples = [rng.normal(0, rng.uniform(0.1, 9), rng.integers(2, 9)).tolist() for _ in "ab"]
        difference = compute_difference(*samples)
        expected = stats.ttest_ind(*samples, equal_var=False).confidence_interval()
        assert (difference.low, difference.high) == approx(tuple(expected))
    assert compute_difference([3, 3], [1, 1]) == Difference(2, 2, 2)
    assert compute_difference([3], [1, 2]) is None


def test_only_finished_groups_of_several_seeds_on_one_env_are_compared():
    changes = [{}, {"env_steps": 200}, {"env": "usar"}, {"unfinished": True}]
    trials = [describe_trial(0, method="NoComm")]
    trials += [describe_trial(seed, **change) for change in changes for seed in range(2)]
    (comparison,) = compare_groups(group_trials(trials, [{"x": index} for index in range(9)]))
    assert comparison.group == "GLC (env=signal env_steps=200)"
    assert comparison.baseline == "GLC (env=signal env_steps=100)"
    assert comparison.metrics["x"].mean == 2


def test_evaluate_prints_means_of_replicates_and_difference_of_groups(rllib, tmp_path):
    for method in ("GLC", "NoComm"):
        for name, seed in enumerate((0, 1, 1)):
            write_untrained_checkpoint(tmp_path / "run" / method / str(name), method, seed=seed)
    command = ("evaluate", "--episodes", 50)
    single = json.loads(rllib(*command, "run/GLC", "--json").out)
    first, second, _ = (trial["episode_return_mean"] for trial in single["trials"])
    assert first != second
    assert single["episode_return_mean"] == approx((first + second) / 2)
    (group,) = single["groups"]
    assert group["standard_error"]["episode_return_mean"] == approx(abs(first - second) / 2)

    both = json.loads(rllib(*command, "run", "--json").out)
    assert both.keys() == {"groups", "differences", "trials"}
    (comparison,) = both["differences"]
    assert comparison["metrics"]["bits_per_step"] == {"mean": -32, "low": -32, "high": -32}
    table = rllib(*command, "run").out
    assert "GLC: mean ± standard error of 2 seeds" in table
    assert "NoComm minus GLC" in table and "-32.00 [-32.00, -32.00]" in table


def test_play_averages_replicates_and_notes_skipped_and_unfinished_trials(langcomm, tmp_path):
    for seed in range(3):
        write_untrained_checkpoint(tmp_path / f"trial_{seed}/checkpoint_000000", "GLC", seed=seed)
        write_tune_results(tmp_path / f"trial_{seed}", [(300, 1)], done=seed < 2)
    write_tune_results(tmp_path / "trial_3", [])
    result = langcomm("play", tmp_path, "--episodes", 2)
    assert "GLC: mean ± standard error of 2 seeds" in result.out
    assert "trial_2/checkpoint_000000 has not finished" in result.err
    assert "trial_3: it has no checkpoint" in result.err
