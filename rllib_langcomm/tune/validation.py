"""Validates every trial of an experiment before Ray starts, and prepares Tune's arguments."""

import dataclasses
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from typing import Any

import gymnasium
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.tune import CheckpointConfig
from ray.tune.utils.util import merge_dicts, unflatten_dict

from langcomm_data.dataset import BUILTIN_PREFIX, Dataset, find_builtin_dataset, load_dataset
from langcomm_envs import ENVS
from langcomm_envs.errors import InputError, check_names
from rllib_langcomm.checkpoints.discovery import find_checkpoints
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.inference.loading import TrainedTeam, load_team
from rllib_langcomm.training.memory import check_memory
from rllib_langcomm.tune.algorithms import build_config
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.learning_rate import check_learning_rate
from rllib_langcomm.tune.metric_validation import MetricNameValidator
from rllib_langcomm.tune.metrics import (
    find_env_step_limit,
    parse_stop_criteria,
    resolve_metric_name,
)
from rllib_langcomm.tune.pruning import SweepPruner
from rllib_langcomm.tune.resources import check_resources
from rllib_langcomm.tune.run_directory import RunDirectory
from rllib_langcomm.tune.schedulers import make_scheduler, sample_mutations
from rllib_langcomm.tune.search import SearchSpace
from rllib_langcomm.tune.trainable import AlgorithmTrainable
from rllib_langcomm.utils.ray_internals import (
    get_custom_model_config,
    get_custom_module_spec,
    is_env_registered,
)

DEFAULT_CHECKPOINTS_TO_KEEP = 3
DEFAULT_CLUSTER_MAX_FAILURES = 3
"""Tune counts the loss of a node as a failure of that node's trials."""


class ValidatedExperiment:
    """An experiment that has passed every check that is possible without training.

    `resources` are those of the local cluster, or None for a running cluster, which may autoscale.
    `resumed_run` is the run that `--resume` continues.
    """

    def __init__(
        self,
        experiment: Experiment,
        resources: Mapping[str, int] | None = None,
        resumed_run: RunDirectory | None = None,
    ) -> None:
        self.experiment, self._resources, self._resumed_run = experiment, resources, resumed_run
        self.stop = parse_stop_criteria(experiment.stop)
        self.search_space = SearchSpace(experiment.trial_config, experiment.num_samples)
        self.scheduler, scheduler_metrics = make_scheduler(
            experiment.scheduler, experiment.scheduler_config
        )
        self.checkpoint_config = _make_checkpoint_config(experiment)
        self.max_failures = experiment.max_failures
        if self.max_failures is None:
            self.max_failures = DEFAULT_CLUSTER_MAX_FAILURES if resources is None else 0
        has_tune_state = resumed_run and resumed_run.tune_state_path
        self.restore_path = None if has_tune_state else experiment.restore
        self.mutations = sample_mutations(experiment.scheduler_config)

        self._datasets: dict[str, Dataset] = {}
        self._metric_validator = MetricNameValidator()
        # The noun that an error message uses for each metric that the experiment names.
        self._metric_kinds = dict.fromkeys(scheduler_metrics, "scheduler metric")
        self._metric_kinds |= dict.fromkeys(self.stop, "stop key")
        if score_attribute := self.checkpoint_config.checkpoint_score_attribute:
            self._metric_kinds[score_attribute] = "checkpoint score"
        self._prune_trials()
        self._check_all_trials()

    @property
    def dataset_files(self) -> dict[str, bytes]:
        """The content of each dataset that is not built in, by its `dataset` setting."""
        return {
            source: dataset.to_bytes()
            for source, dataset in self._datasets.items()
            if not source.startswith(BUILTIN_PREFIX)
        }

    def _prune_trials(self) -> None:
        pruner = SweepPruner(self._build_config, self.search_space.searched_names, self.mutations)
        for index, trial_config in enumerate(self.search_space.generate_trial_configs()):
            pruner.add_trial(index, trial_config)
        # An existing run or checkpoint may hold settings that have no effect.
        if not (self._resumed_run or self.restore_path):
            pruner.check_settings()
        elif not self._resumed_run and pruner.has_team_trials:
            pruner.check_settings(self._restored_team.description.settings)
        self.search_space.edit_trials(pruner.edits)

    def _build_config(self, trial_config: Mapping[str, Any]) -> AlgorithmConfig:
        with _convert_rllib_errors():
            return build_config(trial_config, self.stop)

    @cached_property
    def _restored_team(self) -> TrainedTeam:
        assert self.restore_path is not None
        self.restore_path, *other_checkpoints = find_checkpoints(self.restore_path)
        if other_checkpoints:
            raise InputError(
                f"--restore must name one trial, but it also matches {other_checkpoints[0]}."
            )
        return load_team(self.restore_path)

    def _check_all_trials(self) -> None:
        # Mutations are checked once for trials that differ only in seed or in mutated settings.
        masked_values = dict.fromkeys(("seed", *self.mutations))
        distinct_configs = {}
        for trial_config in self.search_space.generate_trial_configs():
            self._check_trial(trial_config)
            distinct_configs[repr(trial_config | masked_values)] = trial_config
        for trial_config, name in product(distinct_configs.values(), self.mutations):
            self._check_mutation(trial_config, name, self.mutations[name])

    def _check_trial(self, trial_config: Mapping[str, Any]) -> AlgorithmConfig:
        config = self._build_config(trial_config)
        with _convert_rllib_errors():
            # RLlib validates the config as it computes the resource request.
            request = AlgorithmTrainable.default_resource_request(trial_config)
            required_resources = request.required_resources
        if isinstance(config, TeamConfig):
            self._check_team_config(config)
        else:
            self._check_stock_config(config)
        if self._resources is not None:
            check_resources(required_resources, self._resources)
        for name, kind in self._metric_kinds.items():
            self._metric_validator.check_name(config, name, kind)
        return config

    def _check_mutation(self, base_config: Mapping[str, Any], name: str, values: list[Any]) -> None:
        mutated_configs = [
            merge_dicts(dict(base_config), unflatten_dict({name: value})) for value in values
        ]
        parameter_shapes = set()
        for trial_config in (base_config, *mutated_configs):
            if isinstance(config := self._check_trial(trial_config), TeamConfig):
                parameters = config.build_catalog().build_team().parameters()
                parameter_shapes.add(tuple(parameter.shape for parameter in parameters))
        if len(parameter_shapes) > 1:
            raise InputError(
                f"PBT cannot mutate `{name}`, which changes the shapes of the weights that PBT "
                "copies between trials."
            )

    def _check_team_config(self, config: TeamConfig) -> None:
        catalog = config.build_catalog()
        if catalog.text_columns and (
            source := config.dataset or find_builtin_dataset(catalog.context.env)
        ):
            catalog.context.dataset = self._load_dataset(source)
            catalog.context.dataset.check_env(catalog.context.env)
        catalog.check_dataset()
        if self._resources is not None:
            check_memory(config, includes_actors=True)
        first_step = 0
        if self.restore_path:
            _check_weights_compatible(self._restored_team, config)
            first_step = self._restored_team.description.env_steps
        check_learning_rate(config, first_step, self._find_last_step(config))

    def _find_last_step(self, config: TeamConfig) -> float | None:
        """Returns the env steps of `stop`, or a lower bound on those of its iterations."""
        limits = [find_env_step_limit(self.stop)]
        if "training_iteration" in self.stop:
            steps = max(
                config.total_train_batch_size, config.min_sample_timesteps_per_iteration or 0
            )
            limits.append(steps * self.stop["training_iteration"])
        return min(filter(None, limits), default=None)

    def _load_dataset(self, source: str) -> Dataset:
        if source not in self._datasets:
            run = None if source.startswith(BUILTIN_PREFIX) else self._resumed_run
            self._datasets[source] = run.load_dataset(source) if run else load_dataset(source)
        return self._datasets[source]

    def _check_stock_config(self, config: AlgorithmConfig) -> None:
        _check_stock_env(config)
        model_config = get_custom_model_config(config)
        if get_custom_module_spec(config) is None and isinstance(model_config, dict):
            valid_keys = {field.name for field in dataclasses.fields(DefaultModelConfig)}
            valid_keys |= config.algo_class.get_default_config().model_config.keys()
            check_names("model_config key", model_config, valid_keys)
        if self.restore_path and not any(self.restore_path.expanduser().glob("algorithm_state.*")):
            raise InputError(f"{self.restore_path} is not an RLlib checkpoint directory.")


@contextmanager
def _convert_rllib_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, AssertionError, ImportError) as error:
        # The rest of the message explains how to disable RLlib's validation.
        cause = str(error).partition("\nTo suppress")[0]
        raise InputError(f"RLlib rejects the config: {cause}") from error


def _check_weights_compatible(restored: TrainedTeam, config: TeamConfig) -> None:
    """Raises `InputError` unless the network of `config` can load the weights of `restored`."""
    try:
        config.build_catalog().build_team().load_state_dict(restored.team.state_dict())
    except RuntimeError as error:
        stored, requested = _dump_settings(restored.config), _dump_settings(config)
        # A checkpoint stores `env_config` with the env's defaults included.
        requested["env_config"] = dict(config.make_env().settings)
        names = ", ".join(f"`{name}`" for name in stored if stored[name] != requested.get(name))
        raise InputError(
            f"The network in {restored.path} does not match the config. They differ in {names}."
        ) from error


def _dump_settings(config: TeamConfig) -> dict[str, Any]:
    identity = {"run": config.algorithm.__name__, "env": config.env}
    return identity | {"env_config": config.env_config} | config.get_settings().model_dump()


def _check_stock_env(config: AlgorithmConfig) -> None:
    env = config.env
    if env is None and config.is_online:
        raise InputError("`env` is missing.")
    if not isinstance(env, str) or is_env_registered(env):
        return
    if env in ENVS:
        raise InputError(
            f"{config.algo_class.__name__} requires a Gymnasium env or one from `register_env`, "
            f"and {env} is neither. `run: NoComm` is PPO on that env."
        )
    try:
        if "." in env:
            pkgutil.resolve_name(env)
        else:
            gymnasium.make(env, **config.env_config).close()
    except (gymnasium.error.Error, ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot create the env {env!r}: {error}") from error


def _make_checkpoint_config(experiment: Experiment) -> CheckpointConfig:
    attribute, order = experiment.checkpoint_score_attr, experiment.checkpoint_score_order
    if attribute and attribute.startswith("min-"):
        attribute, order = attribute.removeprefix("min-"), "min"
    # With an explicit `checkpoint_freq`, every checkpoint is kept by default.
    default_num_to_keep = None if experiment.checkpoint_freq else DEFAULT_CHECKPOINTS_TO_KEEP
    return CheckpointConfig(
        num_to_keep=experiment.keep_checkpoints_num or default_num_to_keep,
        checkpoint_score_attribute=attribute and resolve_metric_name(attribute),
        checkpoint_score_order=order,
        checkpoint_frequency=experiment.checkpoint_freq,
        checkpoint_at_end=experiment.checkpoint_at_end,
    )
