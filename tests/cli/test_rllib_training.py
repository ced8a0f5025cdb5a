"""End-to-end runs of `rllib train`, on the test session's Ray cluster."""

import csv
import json
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers.datasets import MockEmbedder
from helpers.experiments import (
    SMALL_TRIAL_CONFIG,
    STEPS_PER_ITERATION,
    make_experiment,
    read_results,
    write_experiments,
)
from langcomm_data.assemble import assemble
from langcomm_data.players import Row
from langcomm_envs import make_game
from rllib_langcomm import load_team
from rllib_langcomm.analysis.replicates import TrialDescription
from rllib_langcomm.checkpoints.trial_status import TrialStatus
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.search import SearchSpace

pytestmark = pytest.mark.usefixtures("ray_cluster")


def test_run_is_logged_evaluated_checkpointed_and_restorable(rllib, tmp_path):
    config = {"min_sample_timesteps_per_iteration": 40 * STEPS_PER_ITERATION, "lr": 0.01}
    file = write_experiments("e.yaml", example=make_experiment(config))
    result = rllib("train", "file", file, "--stop", '{"timesteps_total": 2e4}')

    run = tmp_path / "ray_results/example/run_001"
    checkpoint = max(run.glob("trial_00000/checkpoint_*"))
    assert result.status == 0
    assert "example after 20,480 env steps, on 2,000 evaluation episodes" in result.out
    assert result.out.endswith(f"Checkpoint: {checkpoint}\nNext: rllib evaluate {run} --mute\n")

    events = EventAccumulator(str(checkpoint.parent)).Reload()
    scalars = {tag.rpartition("/")[2]: events.Scalars(tag) for tag in events.Tags()["scalars"]}
    for term in ("language", "reconstruction", "contrastive", "vf", "entropy"):
        assert {f"{term}_loss", f"{term}_weight"} <= scalars.keys()
    assert [event.step for event in scalars["success_rate"]] == [5120, 10240, 15360, 20480]
    assert (scalars["lookup_hit_rate"][-1].value, scalars["bits_per_step"][-1].value) == (1, 32)
    assert scalars["env_steps_per_second"][-1].value > 0

    unmuted = json.loads(rllib("evaluate", "ray_results", "--json").out)
    muted = json.loads(rllib("evaluate", checkpoint, "--json", "--mute", "--episodes", 500).out)
    assert (unmuted["episodes"], muted["episodes"], unmuted["episode_len_mean"]) == (2000, 500, 2)
    # Without messages, the expected success rate is at most 0.25; 0.06 is three standard errors.
    assert unmuted["success_rate"] > 0.31 > muted["success_rate"]
    assert f"{unmuted['success_rate']:.3f}" in result.out

    assert "had already finished. --restore" in rllib("train", "file", file, "--resume").err

    log = checkpoint.with_name("result.json")
    log.write_text(log.read_text().partition("\n")[0])
    assert not rllib("evaluate", run, "--episodes", 1).err
    TrialStatus("started").write(checkpoint.parent)
    assert "has not finished" in rllib("evaluate", run, "--episodes", 1).err

    incompatible = rllib("train", "file", file, "--restore", run, "--config", '{"hidden_size": 8}')
    assert (incompatible.status, "They differ in `hidden_size`." in incompatible.err) == (2, True)
    restored = rllib(
        "train", "file", file, "--restore", run, "--json", "--stop", "{timesteps_total: 1}"
    )
    (trial,) = json.loads(restored.out)["trials"]
    assert (trial["env_steps"], Path(trial["path"]).parent.name) == (25600, "run_002")
    evaluate_both_runs = ("evaluate", run.parent, "--episodes", 1)
    assert "±" not in rllib(*evaluate_both_runs).out
    assert "success_rate" not in json.loads(rllib(*evaluate_both_runs, "--json").out)


def test_low_lookup_hit_rate_prints_one_warning(rllib):
    rows = [Row((0,), "I see the first symbol.")]
    assemble(make_game("signal"), rows, MockEmbedder(), "imported").save("sparse.parquet")
    file = write_experiments("e.yaml", example=make_experiment({"dataset": "sparse.parquet"}))
    assert rllib("train", "file", file).err.count("The dataset has a sentence for only 2") == 1


def make_pbt_keys(**mutations):
    options = {"metric": "training_iteration", "mode": "max", "time_attr": "training_iteration"}
    options |= {"perturbation_interval": 1, "synch": True, "hyperparam_mutations": mutations}
    return {"scheduler": "pbt", "scheduler_config": options}


def test_pbt_reports_final_trial_settings(rllib):
    config, stop = {"lr": {"grid_search": [0.001, 0.002]}}, {"training_iteration": 3}
    file = write_experiments(
        "e.yaml", example=make_experiment(config, stop=stop, **make_pbt_keys(lr=[0.004]))
    )
    trials = json.loads(rllib("train", "file", file, "--json").out)["trials"]
    checkpoint_rates = [load_team(trial["checkpoint"]).config.lr for trial in trials]
    assert [trial["settings"]["lr"] for trial in trials] == checkpoint_rates != [0.001, 0.002]
    assert json.loads(rllib("train", "file", file, "--json", "--resume").out)["trials"] == trials
    # This file marks the trials as dependent.
    assert Path(trials[0]["path"]).with_name("pbt_global.txt").exists()


@pytest.mark.parametrize(
    ("mutations", "message"),
    [({"lrr": [0.1]}, "Did you mean 'lr'"), ({"message_size": [8, 16]}, "mutate `message_size`")],
)
def test_invalid_mutation_is_rejected(rllib, mutations, message):
    result = rllib(
        "train",
        "file",
        write_experiments("e.yaml", example=make_experiment(**make_pbt_keys(**mutations))),
    )
    assert (result.status, message in result.err) == (2, True)


def test_mutation_is_validated_for_every_trial_config(rllib):
    config = {"speaker": {"grid_search": ["binary", "prototypes"]}}
    file = write_experiments(
        "e.yaml", example=make_experiment(config, **make_pbt_keys(message_size=[8, 16]))
    )
    assert "mutate `message_size`" in rllib("train", "file", file).err


def test_sweep_summary_aggregates_over_seeds(rllib, tmp_path):
    grid = make_experiment({"lr": 0.1}, run={"grid_search": ["GLC", "NoComm"]}, num_samples=2)
    sampled = make_experiment(
        {"lr": {"loguniform": [1e-4, 1e-2]}},
        num_samples=2,
        stop={},
        scheduler="asha",
        scheduler_config={"metric": "episode_reward_mean", "mode": "max", "max_t": 3},
    )
    sequential = {"max_concurrent_trials": 1}
    file = write_experiments("e.yaml", grid=grid | sequential, sampled=sampled | sequential)
    result = rllib("train", "file", file, "--storage-path", "out")
    assert result.status == 0

    evaluated = json.loads(rllib("evaluate", "out/grid", "--json").out)
    assert "episode_return_mean" not in evaluated
    first, second = (
        trial["episode_return_mean"]
        for trial in evaluated["trials"]
        if "GLC" in trial["checkpoint"]
    )
    mean, standard_error = (first + second) / 2, abs(first - second) / 2
    glc, no_comm = read_summary(tmp_path / "out/grid")
    assert (glc["run"], glc["seeds"], no_comm["run"]) == ("GLC", "2", "NoComm")
    assert first != second
    assert float(glc["episode_return_mean"]) == pytest.approx(mean)
    assert float(glc["episode_return_mean_se"]) == pytest.approx(standard_error)
    assert f"{mean:.3f} ± {standard_error:.3f}" in result.out
    assert evaluated["groups"][0]["mean"]["episode_return_mean"] == pytest.approx(mean)
    assert "grid (run=NoComm) minus grid (run=GLC)" in result.out
    trial = TrialDescription.from_checkpoint(Path(evaluated["trials"][0]["checkpoint"]))
    assert list(json.loads(trial.stop_criteria).values()) == list(grid["stop"].values())

    validated_configs = SearchSpace(
        Experiment.parse(sampled, {}).trial_config, 2
    ).generate_trial_configs()
    rows = read_summary(tmp_path / "out/sampled")
    assert [float(row["lr"]) for row in rows] == [config["lr"] for config in validated_configs]
    assert max(float(row["env_steps"]) for row in rows) == 3 * STEPS_PER_ITERATION


def read_summary(experiment_directory):
    return list(csv.DictReader((experiment_directory / "run_001/summary.csv").read_text().split()))


def test_python_experiment_runs_callback_and_keeps_best_checkpoint(rllib):
    sampling = {
        name: SMALL_TRIAL_CONFIG[name]
        for name in ("num_envs_per_env_runner", "rollout_fragment_length")
    }
    Path("script.py").write_text(f"""
import torch
from rllib_langcomm import NoCommConfig

def add_metrics(*, result, **_):
    result["distance"] = abs(result["training_iteration"] - 2)
    result["threads"] = torch.get_num_threads()

config = (
    NoCommConfig()
    .environment("signal")
    .env_runners(**{sampling})
    .training(hidden_size=16, train_batch_size={STEPS_PER_ITERATION})
    .reporting(min_sample_timesteps_per_iteration={STEPS_PER_ITERATION})
    .resources(num_cpus_for_main_process=2)
    .callbacks(on_train_result=add_metrics)
)
stop = {{"distance": 3}}
""")
    flags = "--checkpoint-freq 1 --keep-checkpoints-num 1 --checkpoint-score-attr min-distance"
    result = rllib("train", "file", "script.py", "--json", "--ray-num-cpus", 2, *flags.split())
    (trial,) = json.loads(result.out)["trials"]
    checkpoints = sorted(map(str, Path(trial["path"]).glob("checkpoint_*")))
    assert checkpoints == [trial["best_checkpoint"], trial["checkpoint"]]
    assert [path[-1] for path in checkpoints] == ["1", "4"]
    assert (trial["env_steps"], read_results(Path(trial["path"]))[-1]["threads"]) == (
        5 * STEPS_PER_ITERATION,
        2,
    )


def test_stock_algorithm_trains_without_experiment_file(rllib, tmp_path):
    config = """{"num_env_runners": 0, "train_batch_size_per_learner": 2e2, "num_epochs": 1,
                 "model_config": {"fcnet_hiddens": [8]}}"""
    flags = ["--config", config, "--stop", '{"timesteps_total": 400}']
    result = rllib("train", "--algo", "PPO", "--env", "CartPole-v1", *flags)
    _, last_result = read_results(tmp_path / "ray_results/PPO-CartPole-v1/run_001/trial_00000")
    assert "PPO-CartPole-v1 after 400 env steps" in result.out
    assert (
        f"episode_return_mean  {last_result['env_runners']['episode_return_mean']:.2f}"
        in result.out
    )
