"""Creates Tune's trial schedulers, and rejects the options that Tune would silently ignore."""

import inspect
from collections.abc import Mapping
from typing import Any, override

from ray.tune.experiment import Trial
from ray.tune.schedulers import (
    SCHEDULER_IMPORT,
    FIFOScheduler,
    HyperBandScheduler,
    PopulationBasedTraining,
    TrialScheduler,
)
from ray.tune.search.sample import Domain
from ray.tune.utils import flatten_dict

from langcomm_envs.errors import InputError, check_names, make_unknown_name_error
from rllib_langcomm.tune.metrics import resolve_metric_name
from rllib_langcomm.tune.search import parse_search_specs


class _ResumableHyperBandScheduler(HyperBandScheduler):
    @override
    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        # A bracket would wait indefinitely for a trial that finished before `--resume`.
        if not trial.is_finished():
            super().on_trial_add(tune_controller, trial)


_SCHEDULER_CLASSES = {
    name: SCHEDULER_IMPORT[name]
    for name in ("fifo", "async_hyperband", "median_stopping_rule", "pbt")
} | {"hyperband": _ResumableHyperBandScheduler}
_SCHEDULER_ALIASES = {
    "asha": "async_hyperband",
    "asynchyperband": "async_hyperband",
    "medianstopping": "median_stopping_rule",
    "medianstoppingrule": "median_stopping_rule",
    "populationbasedtraining": "pbt",
}


def can_stop_trials(scheduler: TrialScheduler) -> bool:
    # Every scheduler subclasses `FIFOScheduler`.
    return type(scheduler) not in (FIFOScheduler, PopulationBasedTraining)


def sample_mutations(scheduler_config: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Returns sample values of each setting that PBT mutates, by flattened name."""
    mutations = parse_search_specs(dict(scheduler_config.get("hyperparam_mutations") or {}))
    return {name: _sample_values(mutation) for name, mutation in flatten_dict(mutations).items()}


def _sample_values(mutation: Any) -> list[Any]:
    if isinstance(mutation, Domain):
        return [mutation.sample(random_state=seed) for seed in range(4)]
    return [mutation()] if callable(mutation) else list(mutation)


def make_scheduler(name: str, config: Mapping[str, Any]) -> tuple[TrialScheduler, list[str]]:
    """Returns the scheduler and the names of the metrics that it reads."""
    scheduler_class = _SCHEDULER_CLASSES.get(_SCHEDULER_ALIASES.get(name.lower(), name.lower()))
    if scheduler_class is None:
        raise make_unknown_name_error("scheduler", name, [*_SCHEDULER_CLASSES, "asha"])
    parameters = inspect.signature(scheduler_class).parameters
    check_names(f"option of the {name} scheduler", config, parameters)
    if "metric" in parameters and not (config.get("metric") and config.get("mode")):
        raise InputError(
            f"The {name} scheduler requires `metric` and `mode` in `scheduler_config`."
        )
    metric_options = {
        key: resolve_metric_name(str(config[key]))
        for key in config.keys() & {"metric", "time_attr"}
    }
    options = parse_search_specs(dict(config)) | metric_options
    try:
        return scheduler_class(**options), list(metric_options.values())
    except Exception as error:
        # Tune validates the options with assertions and with exceptions of many types.
        raise InputError(f"Invalid `scheduler_config`: {error}") from error
