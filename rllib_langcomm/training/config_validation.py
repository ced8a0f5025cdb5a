"""Rejects the config keys that RLlib would accept and then ignore."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from langcomm_envs.errors import InputError, check_names

# Keys that `update_from_dict` takes beside the config's attributes.
_ALIASES = {
    "callbacks",
    "create_env_on_driver",
    "custom_eval_function",
    "framework",
    "input",
    "lambda",
    "multiagent",
    "num_cpus_for_driver",
    "num_workers",
    "rl_module_spec",
    "train_batch_size_per_learner",
}

_EPISODE_EVENTS = (
    "on_environment_created",
    "on_episode_created",
    "on_episode_start",
    "on_episode_step",
    "on_episode_end",
    "on_sample_end",
)

_STOCK_HINT = "It needs RLlib's own env runners: use `rllib_langcomm.stock.with_team_module`."
_UNSUPPORTED_HINTS = {
    **{f"callbacks_{event}": _STOCK_HINT for event in _EPISODE_EVENTS},
    **dict.fromkeys(("_env_to_module_connector", "_module_to_env_connector"), _STOCK_HINT),
    **dict.fromkeys(("batch_mode", "count_steps_by", "observation_filter"), _STOCK_HINT),
    **dict.fromkeys(("render_env", "input_", "output", "_rl_module_spec"), _STOCK_HINT),
    **dict.fromkeys(("observation_space", "action_space"), "The env defines its spaces."),
    **dict.fromkeys(
        ("policies", "policies_to_train"),
        "See `share_weights`, or use `rllib_langcomm.stock.with_agent_modules`.",
    ),
    **dict.fromkeys(("model", "_model_config"), "See `hidden_size`, `encoder` and `head_layers`."),
    **dict.fromkeys(("optimizer", "_torch_lr_scheduler_classes"), "See `optimizer_name` and `lr`."),
    **dict.fromkeys(("_torch_grad_scaler_class", "torch_compile_worker"), "Leave it unset."),
    "clip_rewards": "See `reward_weights`.",
    "grad_clip_by": "Gradients are clipped by each network's norm.",
    "num_gpus": "It is of the old API stack; use `num_gpus_per_learner`.",
    "num_aggregator_actors_per_learner": "The learner builds its own batches.",
    "framework_str": "Only torch is supported.",
    "enable_rl_module_and_learner": "Only the new API stack is supported.",
    "enable_env_runner_and_connector_v2": "Only the new API stack is supported.",
}

_IGNORED_KEY_PATTERNS = {
    "torch_skip_nan_gradients": "A loss or gradient that is not finite ends the run.",
    "log_gradients": "`gradient_norm` is always logged.",
    "metrics_num_episodes_for_smoothing|keep_per_episode_custom_metrics": (
        "Metrics are means over an iteration; see `min_sample_timesteps_per_iteration`."
    ),
    "normalize_actions|clip_actions|action_mask_key|disable_env_checking|gym_env_vectorize_mode|"
    "episodes_to_numpy|episode_lookback_horizon|compress_observations|remote_worker_envs|"
    "remote_env_batch_wait_ms|restart_failed_sub_environments|add_default_connectors_to_.*_(module|"
    "env)_pipeline|(merge|broadcast)_env_runner_states|.*env_runner_state_server.*|"
    "evaluation_force_reset_envs_before_iteration|policy_mapping_fn|"
    "algorithm_config_overrides_per_module": _STOCK_HINT,
    "torch_compile_worker_.*|eager_.*|.*tf_session_args|enable_tf1_exec_eagerly|preprocessor_pref|"
    ".*filter.*|sampler_perf_stats_ema_coef|sample_collector|fake_sampler|policy_map_capacity|"
    "policy_states_are_swappable|observation_fn|export_native_model_files|"
    "checkpoint_trainable_policies_only|metrics_episode_collection_timeout_s": (
        "It is of the old API stack."
    ),
    "(input|output|prelearner|materialize|dataset_num_iters)_.+|.*offline.*|.*_batches_kwargs|"
    "off_policy_estimation_methods|shuffle_buffer_size|postprocess_inputs|"
    "actions_in_input_normalized|ignore_final_observation": "Offline data is not supported.",
}
"""A hint for each regular expression of the RLlib keys that change nothing in this pipeline."""


@cache
def _get_ignored_key_hints() -> dict[str, str]:
    return {
        name: hint
        for name in vars(AlgorithmConfig())
        for pattern, hint in _IGNORED_KEY_PATTERNS.items()
        if re.fullmatch(pattern, name)
    }


def list_ignored_keys(config: Any) -> list[str]:
    """Returns the RLlib keys with a non-default value that the runner and the learner ignore."""
    defaults = type(config)()
    return [name for name in _get_ignored_key_hints() if _is_changed(config, defaults, name)]


def make_ignored_key_error(name: str) -> InputError:
    return InputError(f"`{name}` has no effect on this method. {_get_ignored_key_hints()[name]}")


def check_keys(config: AlgorithmConfig, keys: Iterable[Any]) -> None:
    """Rejects a key that `config` does not have, and suggests the nearest valid one."""
    # Tune adds keys of its own, such as `__trial_info__`.
    user_keys = (key for key in keys if not str(key).startswith("__"))
    check_names("config key", user_keys, vars(config).keys() | _ALIASES)


def check_supported(config: Any) -> None:
    """Rejects an RLlib setting that `BatchedRunner` and `TeamLearner` do not support."""
    defaults = type(config)()
    changed = [name for name in _UNSUPPORTED_HINTS if _is_changed(config, defaults, name)]
    if changed:
        name = changed[0]
        raise InputError(
            f"The batched runner does not support `{name.strip('_')}`. {_UNSUPPORTED_HINTS[name]}"
        )
    for callback in force_list(config.callbacks_class):
        for event in _EPISODE_EVENTS:
            if getattr(callback, event, None) not in (None, getattr(RLlibCallback, event)):
                raise InputError(f"The batched runner cannot call `{event}`. {_STOCK_HINT}")


def _is_changed(config: Any, defaults: Any, name: str) -> bool:
    value, default = getattr(config, name), getattr(defaults, name)
    # A policy's spec changes its form as a config is stored and read.
    return set(value) != set(default) if name == "policies" else bool(value != default)
