"""Schedules in percentages of the run, and runs whose learning rate is 0."""

import pytest

from helpers.errors import raises_input_error
from helpers.experiments import make_experiment
from helpers.teams import get_learner, make_config
from rllib_langcomm import load_team
from rllib_langcomm.tune.algorithms import build_config
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.metrics import ENV_STEPS
from rllib_langcomm.tune.run_directory import RunDirectory
from rllib_langcomm.tune.validation import ValidatedExperiment

DECAY = [["0%", 0.01], ["100%", 0]]


def validate(lr, stop, overrides=None, **keys):
    entry = make_experiment({"lr": lr}, stop=stop, **keys)
    return ValidatedExperiment(Experiment.parse(entry, overrides or {}))


def get_lr(validated):
    (trial_config,) = validated.search_space.generate_trial_configs()
    return build_config(trial_config, validated.stop).get_settings().lr


def test_percentages_follow_total_env_steps(build_algorithm, tmp_path):
    config = make_config("NoComm", "signal", lr=DECAY).training(total_env_steps=40)
    config.validate()
    algorithm = build_algorithm(config.training(total_env_steps=80))
    algorithm.train()
    adam = get_learner(algorithm).get_optimizer(optimizer_name="adam")
    assert adam.param_groups[0]["lr"] == pytest.approx(0.0075)
    assert load_team(algorithm.save_to_path(tmp_path)).team.settings.lr == [(0, 0.01), (80, 0)]


@pytest.mark.parametrize(
    ("override", "last_step"),
    [
        ({}, 1000),
        ({"stop": {"timesteps_total": 5000}}, 5000),
        ({"stop": {"env_runners": {ENV_STEPS: 300}}}, 300),
        ({"stop": {"time_total_s": 9}}, 1000),
        ({"config": {"total_env_steps": 4000}}, 4000),
    ],
    ids=str,
)
def test_percentages_follow_stop(override, last_step):
    validated = validate(DECAY, {ENV_STEPS: 1000}, override)
    assert get_lr(validated) == [(0, 0.01), (last_step, 0)]


@pytest.mark.parametrize(
    ("lr", "stop", "fragments"),
    [
        (DECAY, {"time_total_s": 9}, ["`lr`", "length is unknown", "`total_env_steps`"]),
        ([["0%", 1], [500, 1], ["100%", 0]], {ENV_STEPS: 999}, ["`lr`", "percentage", "500"]),
        ([["0%", 1], ["half%", 0]], {ENV_STEPS: 999}, ["`lr`", "'half%'"]),
        ([["10%", 1], ["100%", 0]], {ENV_STEPS: 999}, ["`lr`", "from step 0"]),
        (0, {ENV_STEPS: 999}, ["`lr` is 0 at every step"]),
        ([[0, 1], [1000, 0]], {ENV_STEPS: 2000}, ["from env step 1,000", "2,000"]),
        ([[0, 1], [1000, 0], [9000, 0]], {"training_iteration": 900}, ["from env step 1,000"]),
    ],
    ids=str,
)
def test_invalid_schedule_is_rejected(lr, stop, fragments):
    with raises_input_error(*fragments):
        validate(lr, stop)


def test_restore_is_rejected_only_if_its_steps_have_no_learning_rate(build_algorithm, tmp_path):
    validated = validate(DECAY, {ENV_STEPS: 1000})
    (trial_config,) = validated.search_space.generate_trial_configs()
    algorithm = build_algorithm(build_config(trial_config, validated.stop))
    env_steps = algorithm.train()[ENV_STEPS]
    path = algorithm.save_to_path(tmp_path)
    with raises_input_error(f"checkpoint is at {env_steps:,.0f}", "percentages"):
        validate([[0, 1], [env_steps, 0]], {"time_total_s": 9}, restore=path)
    with raises_input_error("raise `stop`"):
        validate(DECAY, {ENV_STEPS: env_steps}, restore=path)
    validated = validate(DECAY, {ENV_STEPS: 2 * env_steps}, restore=path)
    assert get_lr(validated) == [(0, 0.01), (2 * env_steps, 0)]


def test_resume_finds_a_run_with_the_same_schedule_in_env_steps(tmp_path):
    def parse_experiment(lr, env_steps):
        entry = make_experiment({"lr": lr}, stop={ENV_STEPS: env_steps}, storage_path=str(tmp_path))
        return Experiment.parse(entry, {})

    run = RunDirectory.create("old", parse_experiment([[0, 0.01], [1000, 0]], 1000), {})
    assert RunDirectory.find_resumable("old", parse_experiment(DECAY, 1000)) == run
    with raises_input_error("`lr`"):
        RunDirectory.find_resumable("old", parse_experiment(DECAY, 2000))
