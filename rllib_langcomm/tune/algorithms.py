"""Converts between a trial's config, a mapping of plain values, and RLlib's `AlgorithmConfig`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.registry import ALGORITHMS

from langcomm_envs.errors import InputError, make_unknown_name_error
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.methods import METHODS, find_method
from rllib_langcomm.training.config_validation import check_keys
from rllib_langcomm.tune.metrics import find_env_step_limit
from rllib_langcomm.tune.old_api_stack import reject_old_api_stack_keys
from rllib_langcomm.utils.ray_internals import rename_model_config_key


def find_algorithm(run: Any) -> type[Algorithm]:
    """Resolves `run`: a method's name, a stock algorithm's name, `module:Class` or a class."""
    if isinstance(run, str):
        if run in ALGORITHMS:
            return ALGORITHMS[run]()[0]
        if run not in METHODS and ":" not in run:
            raise make_unknown_name_error("method", run, [*METHODS, *ALGORITHMS])
        run = find_method(run)
    if not (isinstance(run, type) and issubclass(run, Algorithm)):
        raise InputError(f"`run` must name a method or an RLlib algorithm, got {run!r:.60}.")
    return run


def build_config(
    trial_config: Mapping[str, Any], stop: Mapping[str, float] | None = None
) -> AlgorithmConfig:
    """Returns the default config of `trial_config["run"]`, updated with the other keys.

    The env steps in `stop` are the default `total_env_steps`.
    """
    values = rename_model_config_key(trial_config)
    algorithm_class = find_algorithm(values.pop("run"))
    config = algorithm_class.get_default_config()
    config.algo_class = algorithm_class
    for overrides in (values, values.get("evaluation_config") or {}):
        if not isinstance(overrides, Mapping):
            raise InputError(f"`evaluation_config` must be a mapping, got {overrides!r:.60}.")
        reject_old_api_stack_keys(config, overrides)
        check_keys(config, overrides)
        _check_value_types(config, overrides)
    if isinstance(config, TeamConfig):
        config.total_env_steps = find_env_step_limit(stop or {})
        # `SweepPruner` checks this once for the experiment, since another trial may use a setting.
        values["allow_unused_settings"] = True
    return config.update_from_dict(values)


def _check_value_types(defaults: AlgorithmConfig, values: Mapping[str, Any]) -> None:
    """Rejects a value whose type differs from its default's. RLlib would fail only in training."""
    is_team_config = isinstance(defaults, TeamConfig)
    validated_fields = defaults.settings_class.model_fields if is_team_config else {}
    for name, value in values.items():
        default = vars(defaults).get(name)
        if name in validated_fields or value is None or value == "auto":
            continue
        if isinstance(default, bool):
            expected_type, is_valid = "true or false", isinstance(value, int)
        elif isinstance(default, int | float):
            # A list is a schedule.
            expected_type, is_valid = "a number", not isinstance(value, str | dict)
        elif name == "env_config":
            expected_type, is_valid = "a mapping", isinstance(value, dict)
        else:
            continue
        if not is_valid:
            raise InputError(f"`{name}` must be {expected_type}, got {value!r:.60}.")


def convert_config_to_entry(config: Any, path: Path) -> dict[str, Any]:
    """Returns the experiment keys `run` and `config` for the `config` that the script `path` sets.

    Only the values that differ from the algorithm's defaults are included.
    """
    if not isinstance(config, AlgorithmConfig) or config.algo_class is None:
        raise InputError(f"{path} must set `config` to an algorithm's config, such as GLCConfig().")
    algorithm_class = config.algo_class
    defaults = algorithm_class.get_default_config().to_dict()
    overrides = {
        key: value
        for key, value in config.to_dict().items()
        if key not in defaults or value != defaults[key]
    }
    name = algorithm_class.__name__
    is_registered = name in METHODS or name in ALGORITHMS
    run = name if is_registered and find_algorithm(name) is algorithm_class else algorithm_class
    return {"run": run, "config": overrides}
