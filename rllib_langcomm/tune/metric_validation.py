"""Validates metric names. Tune only warns about an unknown stop key, and then never stops."""

from fnmatch import fnmatchcase

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID

from langcomm_envs.errors import InputError, make_unknown_name_error
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.training.evaluation import evaluate
from rllib_langcomm.training.probe import MAX_PROBE_HIDDEN_SIZE, build_small_catalog, get_probe
from rllib_langcomm.training.unused_settings import has_user_hooks
from rllib_langcomm.tune.metrics import ENV_STEPS, LEGACY_COUNTER_NAMES

_TOP_LEVEL_METRICS = (
    ENV_STEPS,
    "training_iteration",
    "iterations_since_restore",
    "time_total_s",
    "time_this_iter_s",
    "time_since_restore",
)
_RUNNER_COUNTERS = (ENV_STEPS, "num_env_steps_sampled", "num_episodes", "num_episodes_lifetime")
_STOCK_EPISODE_METRICS = (
    *(f"episode_{name}_{stat}" for name in ("return", "len") for stat in ("mean", "min", "max")),
    "agent_episode_returns_mean/*",
    "module_episode_returns_mean/*",
    "num_agent_steps_sampled_lifetime/*",
)
_RLLIB_LEARNER_METRICS = ("total_loss", "num_*", "module_train_batch_size_mean", "*_learning_rate")
_STOCK_LEARNER_METRICS = (
    "entropy",
    "policy_loss",
    "vf_loss",
    "qf_loss",
    "mean_kl_loss",
    "vf_explained_var",
)


class MetricNameValidator:
    """Checks names against the metrics that a trial will report, and caches those of each env."""

    def __init__(self) -> None:
        self._metric_names_by_env: dict[str, list[str]] = {}

    def check_name(self, config: AlgorithmConfig, name: str, kind: str) -> None:
        """Raises `InputError` unless a trial of `config` reports `name`.

        `kind` is the noun for `name` in the message, such as "stop key".
        """
        # User code can log any metric.
        if name in _TOP_LEVEL_METRICS or has_user_hooks(config):
            return
        patterns = self._list_name_patterns(config)
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return
        if name.startswith("evaluation/") and not config.evaluation_interval:
            raise InputError(f"The {kind} {name!r} requires `evaluation_interval` in the config.")
        valid_names = [
            *_TOP_LEVEL_METRICS,
            *LEGACY_COUNTER_NAMES,
            "episode_reward_mean",
            *patterns,
        ]
        # String similarity would miss a name that only lacks its section prefix.
        if qualified_names := [valid for valid in valid_names if valid.endswith(f"/{name}")]:
            raise InputError(f"Unknown {kind} {name!r}. Did you mean {qualified_names[0]!r}?")
        raise make_unknown_name_error(kind, name, valid_names)

    def _list_name_patterns(self, config: AlgorithmConfig) -> list[str]:
        if isinstance(config, TeamConfig):
            module_id = DEFAULT_MODULE_ID
            episode_metrics = self._list_env_metrics(config)
            component_metrics = get_probe(config, config.get_settings()).list_metric_names()
            learner_metrics = ["gradient_norm", *sorted(component_metrics or "*")]
            other_metrics = ["env_steps_per_second"]
        else:
            module_id = "*"
            episode_metrics = list(_STOCK_EPISODE_METRICS)
            learner_metrics = list(_STOCK_LEARNER_METRICS)
            other_metrics = []
        prefixes = ("", "evaluation/") if config.evaluation_interval else ("",)
        runner_metrics = (*_RUNNER_COUNTERS, *episode_metrics)
        return [
            *(f"{prefix}env_runners/{name}" for prefix in prefixes for name in runner_metrics),
            *(f"learners/{module_id}/{name}" for name in _RLLIB_LEARNER_METRICS),
            *(f"learners/{module_id}/{name}" for name in learner_metrics),
            "learners/__all_modules__/num_*",
            "timers/*",
            "fault_tolerance/num_*",
            *other_metrics,
        ]

    def _list_env_metrics(self, config: TeamConfig) -> list[str]:
        """Returns the env's episode metrics, by evaluating an untrained team for one episode."""
        cache_key = repr((config.env, config.env_config))
        if cache_key not in self._metric_names_by_env:
            catalog = build_small_catalog(config, config.get_settings(), MAX_PROBE_HIDDEN_SIZE)
            metrics = evaluate(catalog.build_team(), config.make_env, episodes=1)
            del metrics["episodes"]
            names = [name for name, value in metrics.items() if value is not None]
            self._metric_names_by_env[cache_key] = names
        return self._metric_names_by_env[cache_key]
