"""Rejects the config keys of RLlib's old API stack, which RLlib accepts and then ignores."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from langcomm_envs.errors import InputError
from rllib_langcomm.utils.ray_internals import list_deprecated_keys

_RENAMED_KEYS = {
    "num_sgd_iter": "num_epochs",
    "sgd_minibatch_size": "minibatch_size",
    "num_rollout_workers": "num_env_runners",
    "num_envs_per_worker": "num_envs_per_env_runner",
    "num_cpus_per_worker": "num_cpus_per_env_runner",
    "num_gpus_per_worker": "num_gpus_per_env_runner",
    "num_cpus_for_local_worker": "num_cpus_for_main_process",
    "num_learner_workers": "num_learners",
    "num_cpus_per_learner_worker": "num_cpus_per_learner",
    "num_gpus_per_learner_worker": "num_gpus_per_learner",
    "num_gpus": "num_gpus_per_learner",
    "evaluation_num_workers": "evaluation_num_env_runners",
    "evaluation_num_episodes": "evaluation_duration",
    "ignore_worker_failures": "ignore_env_runner_failures",
    "recreate_failed_workers": "restart_failed_env_runners",
    "timesteps_per_iteration": "min_sample_timesteps_per_iteration",
    "lr_schedule": "lr",
    "entropy_coeff_schedule": "entropy_coeff",
    "model": "model_config",
    "vf_share_layers": "model_config",
}
_REMOVED_KEYS = {
    "_enable_new_api_stack",
    "_fake_gpus",
    "eager_tracing",
    "enable_env_runner_and_connector_v2",
    "enable_rl_module_and_learner",
    "exploration_config",
    "horizon",
    "no_done_at_end",
    "observation_filter",
    "preprocessor_pref",
    "soft_horizon",
    "tf_session_args",
    *list_deprecated_keys(AlgorithmConfig()),
}


def reject_old_api_stack_keys(defaults: AlgorithmConfig, values: Mapping[str, Any]) -> None:
    """Raises `InputError` for a key of the old API stack, unless it has its default value."""
    if (framework := values.get("framework", "torch")) != "torch":
        raise InputError(f"`framework: {framework}` belongs to RLlib's old API stack. Use `torch`.")
    default_values = vars(defaults)
    rejected_keys = [
        key
        for key, value in values.items()
        if (key in _RENAMED_KEYS or key in _REMOVED_KEYS)
        and not (key in default_values and value == default_values[key])
    ]
    if rejected_keys:
        key = rejected_keys[0]
        hint = f"Use `{_RENAMED_KEYS[key]}`." if key in _RENAMED_KEYS else "Remove it."
        raise InputError(f"`{key}` is a key of RLlib's old API stack. {hint}")
