"""Finds the settings whose non-default value cannot take effect with a method's components."""

from collections.abc import Iterable
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback

from langcomm_envs.errors import InputError
from rllib_langcomm import columns as col
from rllib_langcomm.settings import Schedule, Settings
from rllib_langcomm.training.probe import get_probe
from rllib_langcomm.utils.ray_internals import (
    get_custom_learner_class,
    get_custom_learner_connector,
)

TRANSLATION_SETTINGS = frozenset({"dataset", "language_dim", "lookup", "whiten"})
"""Translation and analysis read these after training, for any team that has a channel."""

_CHANNEL_SETTINGS = frozenset({"speak_from", "differentiable_channel", "listener"})
"""The networks read these even if no message is sent."""

_RLLIB_SETTINGS = frozenset(vars(AlgorithmConfig()))
"""RLlib, the runner and the learner read these for every method."""


def has_user_hooks(config: AlgorithmConfig) -> bool:
    """Returns whether user code runs beside the components, and may read or log anything."""
    user_classes = [
        base
        for base in config.algo_class.__mro__
        if not base.__module__.startswith(("ray.", "rllib_langcomm.", "abc", "builtins", "typing"))
    ]
    return bool(
        get_custom_learner_class(config)
        or config.custom_evaluation_function
        or any(value for key, value in vars(config).items() if key.startswith("callbacks_on_"))
        or config.callbacks_class is not RLlibCallback
        or get_custom_learner_connector(config)
        or any(
            hasattr(member, "__get__") for base in user_classes for member in vars(base).values()
        )
    )


def list_missing_weights(config: Any, settings: Settings) -> list[str]:
    """Returns the nonzero weights of the loss terms and rewards that the method does not have."""
    present = {"lr", "vf_loss_coeff", "entropy_coeff", *(term.weight for term in config.losses)}
    names = [name for name, field in Settings.model_fields.items() if field.annotation == Schedule]
    if not any(col.INFLUENCE in connector.writes for connector in config.connectors):
        names.append("influence_weight")
    return [name for name in sorted(names) if name not in present and settings.is_on(name)]


def select_unused(config: Any, settings: Settings, names: Iterable[str]) -> list[str]:
    """Returns those of the settings `names` that training does not read."""
    if has_user_hooks(config):
        return []
    probe = get_probe(config, settings)
    return [
        name
        for name in names
        if name not in _RLLIB_SETTINGS
        and (not probe.reads_setting(name) or (name in _CHANNEL_SETTINGS and not probe.has_channel))
    ]


def list_ineffective_settings(config: Any, settings: Settings) -> list[str]:
    """Returns the non-default settings that neither training, translation nor an ablation uses.

    An ablation sets a weight to 0 and keeps the component's other settings.
    """
    defaults = config.get_default_settings()
    changed_names = [name for name, value in settings if value != getattr(defaults, name)]
    unused = select_unused(config, settings, changed_names)
    if unused and get_probe(config, settings).has_channel:
        unused = [name for name in unused if name not in TRANSLATION_SETTINGS]
    ablated_weights = {
        name: default
        for name, default in defaults
        if isinstance(default, float | list) and default and not settings.is_on(name)
    }
    if unused and ablated_weights:
        probe = get_probe(config, settings.model_copy(update=ablated_weights))
        unused = [name for name in unused if not probe.reads_setting(name)]
    return unused


def make_unused_setting_error(config: Any, name: str) -> InputError:
    return InputError(
        f"`{name}`={getattr(config, name)!r:.60} has no effect: no component of "
        f"{config.algorithm.__name__} reads it with the other settings. Remove it."
    )


def make_missing_weight_error(config: Any, name: str) -> InputError:
    return InputError(f"`{name}` is set, but {config.algorithm.__name__} has no such loss.")
