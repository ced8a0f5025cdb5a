"""Handles the settings of an experiment that the methods of some or all of its trials ignore."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

from langcomm_envs.errors import InputError
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.training import unused_settings
from rllib_langcomm.training.config_validation import list_ignored_keys, make_ignored_key_error
from rllib_langcomm.tune.search import TrialEdit


class SweepPruner:
    """Runs trials that differ only in unused settings once, and rejects a setting that none uses.

    Args:
        build_config: Returns the `AlgorithmConfig` of a trial's config.
        searched_names: The settings that the search varies.
        mutated_names: The settings that PBT mutates, which stay in every trial's config.
    """

    def __init__(
        self,
        build_config: Callable[[Mapping[str, Any]], Any],
        searched_names: Collection[str],
        mutated_names: Collection[str],
    ) -> None:
        self.edits: dict[int, TrialEdit] = {}
        self.has_team_trials = False
        self._kept_names = unused_settings.TRANSLATION_SETTINGS.difference(searched_names)
        self._build_config, self._mutated_names = build_config, mutated_names
        self._first_unused_values: dict[str, str] = {}
        self._errors: dict[tuple[str, str], InputError] = {}
        """By the setting's name and its value as JSON."""
        self._effective_names: set[str] = set()

    def add_trial(self, index: int, trial_config: Mapping[str, Any]) -> None:
        config = self._build_config(trial_config)
        if not isinstance(config, TeamConfig):
            self._effective_names |= trial_config.keys()
            return
        self.has_team_trials = True
        settings, defaults = config.get_settings(), config.get_default_settings()
        missing = unused_settings.list_missing_weights(config, settings)
        errors = {name: unused_settings.make_missing_weight_error(config, name) for name in missing}
        settings = settings.model_copy(update=dict.fromkeys(missing, 0.0))
        if not trial_config.get("allow_unused_settings"):
            errors |= {name: make_ignored_key_error(name) for name in list_ignored_keys(config)}
            errors |= {
                name: unused_settings.make_unused_setting_error(config, name)
                for name in unused_settings.list_ineffective_settings(config, settings)
            }
        # A default value counts too, or it would be a trial beside the other values of its grid.
        given_names = trial_config.keys() & type(settings).model_fields.keys()
        unused = {*missing, *unused_settings.select_unused(config, settings, given_names)}
        unused -= set(trial_config) if trial_config.get("allow_unused_settings") else set()
        values = dict(settings) | dict.fromkeys(missing)
        for name, error in errors.items():
            self._errors.setdefault((name, json.dumps(values.get(name), default=str)), error)
        self._effective_names |= {
            name
            for name in given_names - errors.keys()
            if name not in unused or getattr(settings, name) != getattr(defaults, name)
        }
        self._add_edit(index, trial_config, frozenset(unused.difference(self._mutated_names)))

    def _add_edit(
        self, index: int, trial_config: Mapping[str, Any], unused: frozenset[str]
    ) -> None:
        if not unused:
            return
        used_values = repr(
            {name: value for name, value in trial_config.items() if name not in unused}
        )
        unused_values = repr([trial_config.get(name) for name in sorted(unused)])
        # Samples with equal values and no seed are replicates, not duplicates.
        first_values = self._first_unused_values.setdefault(used_values, unused_values)
        removed = unused - self._kept_names
        self.edits[index] = TrialEdit(unused, removed, unused_values != first_values)

    def check_settings(self, restored_settings: Mapping[str, Any] | None = None) -> None:
        """Rejects a setting that no trial uses, unless the checkpoint has its value."""
        accepted = {(name, json.dumps(value)) for name, value in (restored_settings or {}).items()}
        for (name, value), error in self._errors.items():
            if name not in self._effective_names and (name, value) not in accepted:
                raise error
