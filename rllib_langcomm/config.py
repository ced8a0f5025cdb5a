"""The config that every method's config extends."""

import inspect
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Self, override

import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from langcomm_envs.errors import InputError, check_names
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.checkpoints.team_files import TeamMetadata
from rllib_langcomm.connectors.base import RecordConnector
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.learner import TeamLearner
from rllib_langcomm.losses.term import LossTerm
from rllib_langcomm.module import TeamModule
from rllib_langcomm.runner import BatchedRunner
from rllib_langcomm.settings import Settings
from rllib_langcomm.training.catalog import TeamCatalog
from rllib_langcomm.training.config_validation import (
    check_keys,
    check_supported,
    list_ignored_keys,
    make_ignored_key_error,
)
from rllib_langcomm.training.env_registry import make_vector_env
from rllib_langcomm.training.probe import MAX_PROBE_HIDDEN_SIZE, build_small_catalog
from rllib_langcomm.training.rollouts_to_batch import RolloutsToBatch
from rllib_langcomm.training.unused_settings import (
    list_ineffective_settings,
    list_missing_weights,
    make_missing_weight_error,
    make_unused_setting_error,
)
from rllib_langcomm.utils.schedules import is_relative_schedule, resolve_schedules
from rllib_langcomm.utils.user_scripts import get_import_path

_RLLIB_TRAINING_ARGUMENTS = inspect.signature(AlgorithmConfig.training).parameters.keys() - {
    "self",
    "kwargs",
}
RUN_OPTIONS = frozenset({"total_env_steps", "allow_unused_settings", "use_cuda_graph"})
"""The arguments of `training()` that are not in `Settings`, and so not in `team.json`."""


class TeamConfig(AlgorithmConfig):
    """The base of every method's config: its loss terms, connectors and default settings.

    Every field of `settings_class` is an attribute, and can be set with `training()`. `help()` of a
    subclass lists them with that method's defaults.

    Attributes:
        losses: The loss terms beside the policy, value and entropy terms.
        connectors: The Learner connectors that provide the columns which those terms read.
        defaults: The settings whose default differs from that of `settings_class`.
        settings_class: `Settings`, or a subclass that adds fields.
        total_env_steps: The run's length, to which a schedule's percentages refer. `rllib train`
            takes it from `stop`.
        allow_unused_settings: Accepts a non-default value that no component seems to read, for a
            user's component that reads its setting only in some updates.
        use_cuda_graph: On a GPU, replays each iteration as one CUDA graph, where that is possible.
    """

    losses: ClassVar[tuple[type[LossTerm], ...]] = ()
    connectors: ClassVar[tuple[type[RecordConnector], ...]] = ()
    defaults: ClassVar[Mapping[str, Any]] = {}
    settings_class: ClassVar[type[Settings]] = Settings
    _algorithm: ClassVar[tuple[type]]
    """In a tuple, because Ray would recurse forever through an actor's class attributes."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        summary = inspect.cleandoc(cls.__doc__ or f"Configures {cls.__name__}.")
        cls.__doc__ = f"{summary}\n\nSettings:\n{cls.settings_class.describe_fields(cls.defaults)}"

    @property
    def algorithm(self) -> type:
        """The Algorithm that names this class as its `config_class`."""
        return self._algorithm[0]

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or self.algorithm)
        self.env_runner_cls = BatchedRunner
        self.add_default_connectors_to_learner_pipeline = False
        self.shuffle_batch_per_epoch = True
        self.log_sys_usage = False
        # RLlib discards a sample that is late, and a slow env's always would be. A dead runner is
        # detected without a timeout. RLlib requires a number for evaluation, so that is a week.
        self.sample_timeout_s = None
        self.evaluation_sample_timeout_s = 7 * 24 * 3600.0
        # Amortizes the cost of reporting a result to Tune over several updates.
        self.min_sample_timesteps_per_iteration = 8192
        self.total_env_steps: float | None = None
        self.allow_unused_settings = False
        self.use_cuda_graph = False
        for name, value in self.get_default_settings():
            default = self.defaults.get(name)
            setattr(self, name, default if is_relative_schedule(default) else value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An older pickle lacks the newer settings, and was not checked for unused ones.
        options = {"total_env_steps": None, "allow_unused_settings": True, "use_cuda_graph": False}
        self.__dict__.update(options | state)

    @classmethod
    def get_default_settings(cls) -> Settings:
        """Returns the method's defaults, with any percentages resolved for a run of 100 steps."""
        return cls.settings_class.parse(resolve_schedules(cls.defaults, 100))

    @override
    def training(self, **settings: Any) -> Self:
        """Sets RLlib's training options and the fields of `settings_class`.

        Args:
            **settings: Any setting that `help()` of this class lists, or any argument of
                `AlgorithmConfig.training`.

        Returns:
            This config.

        Raises:
            InputError: For an unknown name. Values are validated when the Algorithm is built.
        """
        own_names = self.settings_class.model_fields.keys() - _RLLIB_TRAINING_ARGUMENTS
        own_names |= RUN_OPTIONS
        check_names("training setting", settings, own_names | _RLLIB_TRAINING_ARGUMENTS)
        super().training(**{name: settings[name] for name in settings.keys() - own_names})
        for name in settings.keys() & own_names:
            setattr(self, name, settings[name])
        return self

    @override
    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        check_keys(self, config_dict)
        if "_rl_module_spec" in config_dict and "allow_unused_settings" not in config_dict:
            self.allow_unused_settings = True  # Tune restores an older `to_dict()`.
        return super().update_from_dict(config_dict)

    def get_settings(self) -> Settings:
        """Returns the current values, validated, and with schedules in env steps."""
        total = self.total_env_steps
        if total is not None and not (isinstance(total, Real) and 0 < float(total) < math.inf):
            raise InputError(f"`total_env_steps` must be a positive number, got {total!r:.60}.")
        values = {name: getattr(self, name) for name in self.settings_class.model_fields}
        return self.settings_class.parse(resolve_schedules(values, total))

    def make_env(self, num_envs: int = 1, seed: np.random.SeedSequence | None = None) -> VectorEnv:
        """Returns `num_envs` copies of the configured env, as one `VectorEnv`."""
        if self.env is None:
            raise InputError('No env is set. Give `env`, as in `config.environment("usar")`.')
        return make_vector_env(self.env, self.env_config, num_envs, seed)

    def build_metadata(self, env_steps: int) -> TeamMetadata:
        """Returns the content of `team.json` for a checkpoint after `env_steps`."""
        env, algorithm = self.make_env(), self.algorithm
        is_builtin = algorithm.__module__.startswith("rllib_langcomm.methods.")
        return TeamMetadata(
            method=algorithm.__name__ if is_builtin else get_import_path(algorithm),
            env=env.name,
            env_config=dict(env.settings),
            settings=self.get_settings().model_dump(),
            env_steps=env_steps,
        )

    def build_catalog(self) -> TeamCatalog:
        return TeamCatalog(
            RunContext(self.get_settings(), self.make_env()), self.losses, self.connectors
        )

    @override
    def validate(self) -> None:
        # RLlib derives the evaluation config from a validated one, and modifies it.
        if not self.in_evaluation:
            self._check_method()
        lr = self.lr
        try:
            # RLlib checks the schedule's format, which has no percentages.
            self.__dict__.update(resolve_schedules({"lr": lr}, self.total_env_steps))
            super().validate()
        finally:
            self.__dict__["lr"] = lr

    @override
    def get_evaluation_config_object(self) -> Self | None:
        evaluation = super().get_evaluation_config_object()
        if evaluation is not None:
            # RLlib sets these for its own runners. `BatchedRunner` gets a count per call.
            evaluation.batch_mode = self.batch_mode
            evaluation.rollout_fragment_length = self.rollout_fragment_length
        return evaluation

    def _check_method(self) -> None:
        settings = self.get_settings()
        if not self._is_frozen:
            # RLlib reads some of these itself, and must see 1e3 as the integer.
            for name, value in settings:
                if not is_relative_schedule(getattr(self, name)):
                    setattr(self, name, value)
        check_supported(self)
        if self.evaluation_config:
            check_supported(self.get_evaluation_config_object())
        if names := list_missing_weights(self, settings):
            raise make_missing_weight_error(self, names[0])
        self._check_batch(settings)
        catalog = build_small_catalog(self, settings, MAX_PROBE_HIDDEN_SIZE)
        # Not on the meta device, whose first use imports torch's compiler and takes a second.
        with torch.random.fork_rng(devices=[]):
            catalog.check_columns(catalog.build_team())
        if not self.allow_unused_settings:
            for name in list_ignored_keys(self):
                raise make_ignored_key_error(name)
            for name in list_ineffective_settings(self, settings):
                raise make_unused_setting_error(self, name)

    def _check_batch(self, settings: Settings) -> None:
        length, learners = settings.rollout_fragment_length, max(self.num_learners, 1)
        if settings.num_envs_per_env_runner % learners:
            raise InputError(
                f"`num_envs_per_env_runner`={settings.num_envs_per_env_runner} must divide evenly "
                f"among {learners} learners."
            )
        if settings.minibatch_size < length:
            raise InputError(
                f"`minibatch_size` ({settings.minibatch_size}) must hold at least one fragment: "
                f"`rollout_fragment_length` is {length}."
            )

    @override
    def get_default_rl_module_spec(self) -> RLModuleSpec:
        catalog = self.build_catalog()
        model_config = {"shape": catalog.shape, "heads": catalog.heads}
        return RLModuleSpec(module_class=TeamModule, model_config=model_config)

    @override
    def get_default_learner_class(self) -> type[TeamLearner]:
        return TeamLearner

    @override
    def build_learner_connector(
        self, input_observation_space: Any, input_action_space: Any, device: Any = None
    ) -> Any:
        """Returns `RolloutsToBatch` and the user's connectors; the learner appends the method's."""
        pipeline = super().build_learner_connector(input_observation_space, input_action_space)
        pipeline.prepend(RolloutsToBatch(device))
        return pipeline
