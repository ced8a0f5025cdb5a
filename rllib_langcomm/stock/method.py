"""The description of a method that a `PPOConfig` passes to its learners."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ray.rllib.algorithms.ppo import PPOConfig

from langcomm_envs.errors import InputError, check_names
from rllib_langcomm.config import RUN_OPTIONS, TeamConfig
from rllib_langcomm.methods import find_method
from rllib_langcomm.stock.records import BatchAdapter
from rllib_langcomm.training.catalog import TeamCatalog

_COPIED_PPO_SETTINGS = (
    "lr",
    "gamma",
    "lambda_",
    "clip_param",
    "vf_loss_coeff",
    "entropy_coeff",
    "grad_clip",
    "num_epochs",
)
"""Settings that the method's connectors, losses and optimizers read from the `PPOConfig`."""
_PPO_SETTINGS = (
    *_COPIED_PPO_SETTINGS,
    "num_envs_per_env_runner",
    "rollout_fragment_length",
    "train_batch_size",
    "minibatch_size",
    "seed",
)
"""Settings that must be set on the `PPOConfig`, and are rejected as keyword arguments."""


def build_method_config(
    method_name: str, ppo_config: PPOConfig, settings: Mapping[str, Any]
) -> TeamConfig:
    """Returns the method's default config, with `settings` and the env of `ppo_config`."""
    config = find_method(method_name).get_default_config()
    if ppo_keys := [key for key in settings if key in _PPO_SETTINGS]:
        raise InputError(f"`{ppo_keys[0]}` is a PPO setting. Set it on the PPOConfig.")
    check_names("setting", settings, config.settings_class.model_fields.keys() | RUN_OPTIONS)
    return config.environment(ppo_config.env, env_config=ppo_config.env_config).training(**settings)


@dataclass(frozen=True)
class Method:
    """Checkpoints pickle this class, so its module, name and field names must not change."""

    config: TeamConfig
    adapter: BatchAdapter
    dataset: bytes | None = field(repr=False)
    """The dataset file's content, so that other nodes and checkpoints do not need the file."""

    @classmethod
    def from_config(cls, config: TeamConfig, adapter: BatchAdapter, ppo_config: PPOConfig) -> Self:
        """Validates `config` and its dataset on the driver, as the vectorized pipeline does."""
        config.validate()
        return cls(config, adapter, _build_catalog(config, ppo_config).attach_dataset())

    def build_catalog(self, ppo_config: PPOConfig) -> TeamCatalog:
        """Reads `ppo_config` again, since Tune or a per-module override may have changed it."""
        catalog = _build_catalog(self.config, ppo_config)
        catalog.attach_dataset(self.dataset)
        return catalog


def _build_catalog(config: TeamConfig, ppo_config: PPOConfig) -> TeamCatalog:
    ppo_settings = {name: getattr(ppo_config, name) for name in _COPIED_PPO_SETTINGS}
    return config.copy().training(**ppo_settings).build_catalog()
