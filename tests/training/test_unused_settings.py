"""A value that cannot take effect is rejected, and a sweep runs it once."""

import pickle

import pytest
from ray.tune.utils import flatten_dict

from helpers.errors import raises_input_error
from helpers.experiments import make_experiment
from helpers.teams import TINY, make_config
from rllib_langcomm import METHODS, TeamAlgorithm, TeamConfig
from rllib_langcomm import columns as col
from rllib_langcomm.losses.term import LossTerm
from rllib_langcomm.settings import Settings
from rllib_langcomm.training.unused_settings import select_unused
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.metric_validation import MetricNameValidator
from rllib_langcomm.tune.validation import ValidatedExperiment


def validate(config, **keys):
    return ValidatedExperiment(Experiment.parse(make_experiment(config, **keys), {}))


def validate_config(method, settings):
    make_config(method, "signal", **{"allow_unused_settings": False} | settings).validate()


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("LGToM", {"message_size": 8}),
        ("LGToM", {"contrastive_window": 1}),
        ("GLC", {"vocabulary_size": 5}),
        ("GLC", {"message_task_weight": 0}),
        ("GLC", {"weight_decay": 0.1, "optimizer_name": "adam"}),
        ("GLC", {"clip_param": 0.5, "policy_loss": "a2c"}),
        ("NoComm", {"listener": "mean"}),
        ("NoComm", {"dataset": "builtin:signal"}),
        ("LangGround", {"rehearsal": 1}),
        ("GLC", {"torch_skip_nan_gradients": True}),
        ("GLC", {"log_gradients": True}),
        ("GLC", {"metrics_num_episodes_for_smoothing": 5}),
        ("GLC", {"gym_env_vectorize_mode": "async"}),
    ],
    ids=str,
)
def test_ineffective_value_is_rejected(method, settings):
    fragments = (f"`{next(iter(settings))}`", "no effect")
    with raises_input_error(*fragments):
        validate_config(method, settings)
    with raises_input_error(*fragments):
        validate(settings, run=method)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("GLC", {"contrastive_weight": 0, "contrastive_window": 1}),
        ("GLC", {"speaker": "prototypes", "vocabulary_size": 5}),
        ("AEComm", {"dataset": "builtin:signal"}),
        ("LGToM", {"message_size": 8, "allow_unused_settings": True}),
    ],
    ids=str,
)
def test_ablation_and_translation_settings_are_accepted(method, settings):
    validate_config(method, settings)
    assert validate(settings, run=method).search_space.trial_count == 1


def test_every_setting_is_read_by_some_method():
    unused = set(Settings.model_fields)
    for method in METHODS:
        config = make_config(method, "signal")
        unused = set(select_unused(config, config.get_settings(), unused))
    assert not unused


def test_settings_of_a_users_loss_are_derived():
    class CustomSettings(Settings):
        scale: float = 1.0
        forgotten: float = 1.0

    class ScaledLoss(LossTerm):
        name, reads = "scaled", frozenset({col.BELIEFS})

        def __call__(self, batch, metrics):
            return self.settings.scale * batch[col.BELIEFS].mean()

    class CustomConfig(TeamConfig):
        losses, settings_class = (ScaledLoss,), CustomSettings

    class CustomAlgorithm(TeamAlgorithm):
        config_class = CustomConfig

    config = CustomConfig().environment("signal").update_from_dict(TINY).training(scale=2)
    config.validate()
    MetricNameValidator().check_name(config, "learners/default_policy/scaled_loss", "stop key")
    with raises_input_error("`forgotten`", "CustomAlgorithm"):
        config.training(forgotten=2).validate()


def test_older_config_keeps_its_ineffective_values(build_algorithm):
    config = make_config("NoComm", "signal", message_size=8, log_gradients=True)
    del config.allow_unused_settings, config.total_env_steps
    assert build_algorithm(pickle.loads(pickle.dumps(config))).config.message_size == 8
    METHODS["NoComm"].get_default_config().update_from_dict(config.to_dict()).validate()


def test_restore_accepts_only_the_checkpoints_ineffective_values(build_algorithm, tmp_path):
    entry = make_experiment({"vocabulary_size": 5}, run="GLC")
    config = METHODS["GLC"].get_default_config().environment(entry["env"])
    config.update_from_dict(entry["config"]).training(allow_unused_settings=True)
    path = build_algorithm(config).save_to_path(tmp_path)
    assert validate({"vocabulary_size": 5}, run="GLC", restore=path).restore_path == tmp_path
    with raises_input_error("`vocabulary_size`=6"):
        validate({"vocabulary_size": 6}, run="GLC", restore=path)


def test_sweep_runs_a_method_once_for_the_settings_that_it_lacks():
    grids = {"message_size": [8, 32], "language_weight": [0, 0.5], "seed": [0, 1]}
    config = {name: {"grid_search": values} for name, values in grids.items()}
    space = validate(config, run={"grid_search": ["GLC", "NoComm", "AEComm"]}).search_space
    configs = list(space.generate_trial_configs())
    runs = [trial_config["run"] for trial_config in configs]
    assert [runs.count(run) for run in ("GLC", "NoComm", "AEComm")] == [8, 2, 4]
    assert space.trial_count == 14
    assert not grids.keys() - {"seed"} & configs[runs.index("NoComm")].keys()


def test_samples_without_a_seed_remain_replicates():
    runs = {"grid_search": ["GLC", "NoComm"]}
    validated = validate({"message_size": 8, "seed": None}, run=runs, num_samples=3)
    assert validated.search_space.trial_count == 6


@pytest.mark.parametrize("method", ["GLC", "LGToM"])
def test_every_logged_metric_is_a_valid_stop_key(method, build_algorithm):
    algorithm, validator = build_algorithm(method, "signal"), MetricNameValidator()
    result = algorithm.train()
    names = flatten_dict({key: result[key] for key in ("learners", "env_runners", "timers")})
    assert "learners/default_policy/lookup_hit_rate" in names
    for name in names:
        if "/learner_connector" not in name and not name.endswith("weights_seq_no"):
            validator.check_name(algorithm.config, name, "stop key")
    with raises_input_error("'learners/default_policy/lookup_hit_rate'"):
        validator.check_name(algorithm.config, "learners/default_policy/lookup_hit_rat", "stop key")


def test_sweep_keeps_only_a_constant_translation_setting():
    config = {"dataset": "builtin:signal", "language_dim": {"grid_search": [4, 8]}}
    space = validate(config, run={"grid_search": ["AEComm", "GLC"]}).search_space
    configs = list(space.generate_trial_configs())
    assert [trial_config.get("language_dim") for trial_config in configs] == [None, 4, 8]
    assert all("dataset" in trial_config for trial_config in configs)
