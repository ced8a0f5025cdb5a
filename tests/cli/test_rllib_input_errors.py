"""Invalid input gives a message and exit status 2, before Ray starts or a file is written."""

import socket
from pathlib import Path

import pytest

from helpers.experiments import make_experiment, write_experiments
from rllib_langcomm.cli.commands.train import execution


@pytest.fixture
def get_error_message(rllib, monkeypatch):
    """Runs `rllib`, asserts that it rejects its input, and returns the error message."""
    monkeypatch.setattr(execution, "ProgressDisplay", lambda **_: pytest.fail("Validation passed."))

    def run_command(*args):
        result = rllib(*args)
        assert (result.status, result.out) == (2, "")
        assert result.err.startswith("Error: ") and result.err.count("\n") <= 2
        assert not Path("ray_results").exists()
        return result.err

    return run_command


def make_ppo_experiment(config=(), **keys):
    return {
        "run": "PPO",
        "env": "CartPole-v1",
        "config": {"num_env_runners": 0, **dict(config)},
    } | keys


def make_asha_experiment(**options):
    options = {"metric": "episode_reward_mean", "mode": "max"} | options
    return make_experiment(scheduler="asha", scheduler_config=options)


INVALID_EXPERIMENTS = [
    (make_experiment(run="GCL"), "Unknown method 'GCL'. Did you mean 'GLC'?"),
    (make_experiment(run="ppo"), "Did you mean 'PPO'?"),
    (make_experiment(run="os:getcwd"), "`run` must name a method"),
    (make_experiment(run=None), "`run` is missing"),
    (make_experiment(env="usra"), "Did you mean 'usar'?"),
    (make_experiment(env="nowhere:make"), "Cannot import env 'nowhere:make'"),
    (make_experiment(confg={}), "Unknown experiment key 'confg'. Did you mean 'config'?"),
    (make_experiment(num_samples=0), "Invalid experiment key `num_samples`=0"),
    (make_experiment(num_samples=10**9), "1,000,000,000 trials"),
    (make_experiment({"hiden_size": 8}), "'hiden_size'. Did you mean 'hidden_size'?"),
    (make_experiment({"evaluation_config": {"explor": False}}), "Did you mean 'explore'?"),
    (make_experiment({"env_config": {"max_step": 3}}), "Did you mean 'max_steps'?"),
    (make_experiment({"lr": "fast"}), "`lr`='fast'"),
    (make_experiment({"gamma": {"grid_search": [0.9, 0.99, 1.5]}}), "`gamma`=1.5"),
    (make_experiment({"gamma": {"grid_search": []}}), "`gamma` must be a non-empty list"),
    (
        make_experiment({"lr": {"loguniform": [0, 1]}}),
        "`lr` must be two increasing positive numbers",
    ),
    (make_experiment({"lr": {"eval": "1"}}), "`lr` uses `eval`"),
    (make_experiment({"num_env_runners": "two"}), "`num_env_runners` must be a number"),
    (make_experiment({"num_env_runners": 999}), "requires 1000 CPU"),
    (make_experiment({"num_gpus_per_learner": 99}), "requires 99 GPU"),
    (make_experiment({"dataset": "gone.parquet"}), "Cannot read the dataset gone.parquet"),
    (make_experiment({"dataset": "e.yaml"}), "e.yaml"),
    (make_experiment({"dataset": "builtin:usar"}), "made for usar, not for signal"),
    (make_experiment(stop={"training_iterations": 1}), "Did you mean 'training_iteration'?"),
    (make_experiment(stop={"success_rate": 1}), "Did you mean 'env_runners/success_rate'?"),
    (make_experiment(stop={"env_runners": {"sucess_rate": 1}}), "mean 'env_runners/success_rate'?"),
    (
        make_experiment(stop={"evaluation/env_runners/success_rate": 1}),
        "requires `evaluation_interval`",
    ),
    (make_experiment(stop={"time_total_s": "1h"}), "'time_total_s' must be a number"),
    (make_experiment(checkpoint_score_attr="min-length"), "Unknown checkpoint score 'length'"),
    (make_experiment(restore="."), "no checkpoint"),
    (make_experiment(storage_path="e.yaml"), "Cannot create a run directory"),
    (make_experiment(storage_path="unknown://bucket"), "Cannot open `storage_path`"),
    (make_experiment(storage_path="unknown://key:secret@bucket"), "must not contain a password"),
    (make_experiment(scheduler="ash"), "Did you mean 'asha'?"),
    (make_experiment(scheduler="asha"), "requires `metric` and `mode`"),
    (make_asha_experiment(grace_perod=1), "Did you mean 'grace_period'?"),
    (make_asha_experiment(metric="reward"), "Unknown scheduler metric 'reward'"),
    (make_asha_experiment(mode="best"), "Invalid `scheduler_config`"),
    (make_ppo_experiment({"clip_parm": 0.1}), "Did you mean 'clip_param'?"),
    (make_ppo_experiment({"gamma": "high"}), "`gamma` must be a number"),
    (
        make_ppo_experiment({"minibatch_size": 9999}),
        "RLlib rejects the config: `minibatch_size` (9999)",
    ),
    (
        make_ppo_experiment({"num_sgd_iter": 3}),
        "`num_sgd_iter` is a key of RLlib's old API stack. Use `num_epochs`",
    ),
    (
        make_ppo_experiment({"model": {"use_lstm": True}}),
        "`model` is a key of RLlib's old API stack",
    ),
    (
        make_ppo_experiment({"framework": "tf2"}),
        "`framework: tf2` belongs to RLlib's old API stack",
    ),
    (make_ppo_experiment({"model_config": {"use_ltsm": True}}), "Did you mean 'use_lstm'?"),
    (
        make_ppo_experiment(stop={"env_runners/episode_retrun_mean": 1}),
        "mean 'env_runners/episode_return_mean'?",
    ),
    (make_ppo_experiment(env="CartPol-v1"), "Did you mean: `CartPole`?"),
    (make_ppo_experiment(env="usar"), "`run: NoComm` is PPO on that env"),
]


@pytest.mark.parametrize(
    ("entry", "message"), INVALID_EXPERIMENTS, ids=[text for _, text in INVALID_EXPERIMENTS]
)
def test_invalid_experiment_is_rejected(get_error_message, entry, message):
    assert message in get_error_message("train", "file", write_experiments("e.yaml", example=entry))


def test_unreachable_head_node_is_rejected(get_error_message):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{non_listening_socket.getsockname()[1]}"
        file = write_experiments("e.yaml", example=make_experiment())
        message = get_error_message("train", "file", file, "--ray-address", address)
    assert f"Cannot reach a Ray head at {address}" in message


def test_all_experiments_are_validated_before_the_first_runs(get_error_message):
    file = write_experiments("e.yaml", first=make_experiment(), second=make_experiment({"sed": 1}))
    assert "In experiment 'second': Unknown config key 'sed'" in get_error_message(
        "train", "file", file
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("e.yaml", "", "e.yaml contains no experiment"),
        ("e.yaml", "a:\n  run: [GLC\n", "Cannot read e.yaml, line 3"),
        (
            "e.yaml",
            "a:\n  run: GLC\n  run: PPO\n",
            "line 3, column 3: duplicate key 'run'",
        ),
        ("e.yaml", "run: GLC\nenv: usar\n", "must start with the experiment's name"),
        ("e.yaml", "../up: {run: GLC}", "no slash"),
        ("e.yaml", "a: {run: GLC, stop: {time_total_s: 1,500}}", "a comma inside a number"),
        ("e.yaml", 'a: {run: "[b]\\e[2J"}', r"Unknown method '[b]\x1b[2J'"),
        ("e.py", "stop = {}\nconfig = nothing\n", "e.py, line 2: NameError"),
        ("e.py", "config = {}\n", "e.py must set `config` to an algorithm's config"),
    ],
)
def test_malformed_file_is_rejected(get_error_message, name, text, message):
    Path(name).write_text(text)
    assert message in get_error_message("train", "file", name)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("train file none.yaml", "Cannot read none.yaml: No such file"),
        ("train file e.yaml --config {", "Cannot read --config"),
        ("train file e.yaml --stop 5", "--stop must be a JSON object"),
        ("train file e.yaml --resume", "There is no run to resume"),
        ("train file e.yaml --ray-num-gpus 99", "--ray-num-gpus is 99, but this machine has"),
        ("train --resume file e.yaml", "Flags must follow `file`"),
        ("train --env usar", "Specify --algo and --env"),
        ("train --algo GLC", "No env is set"),
        ("example run glc-usar", "Did you mean 'glc_usar'?"),
        ("evaluate .", "no checkpoint"),
    ],
)
def test_invalid_command_line_is_rejected(get_error_message, command_line, message):
    write_experiments("e.yaml", example=make_experiment())
    assert message in get_error_message(*command_line.split())
