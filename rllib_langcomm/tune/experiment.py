"""The schema of one experiment, from a file and the command's flags. Does not import Ray."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

from langcomm_envs.errors import InputError, check_names
from langcomm_envs.validation import parse_model
from rllib_langcomm.tune.metrics import ENV_STEPS, find_env_step_limit, parse_stop_criteria
from rllib_langcomm.utils.schedules import contains_relative_schedule

MAX_TRIALS = 10_000
SEARCH_KEYS = ("grid_search", "choice", "uniform", "loguniform", "randint")
"""A mapping with one of these keys specifies a search over one setting."""

_StrictPositiveInt = Annotated[int, Field(strict=True, ge=1)]

CHECKPOINT_CONFIG_FIELDS = {
    "checkpoint_frequency": "checkpoint_freq",
    "checkpoint_at_end": "checkpoint_at_end",
    "num_to_keep": "keep_checkpoints_num",
    "checkpoint_score_attribute": "checkpoint_score_attr",
    "checkpoint_score_order": "checkpoint_score_order",
}
"""The field of `Experiment` for each key of Tune's `checkpoint_config`."""


class Experiment(BaseModel):
    """Each field is a key of an experiment file, and most are also flags; see docs/cli.md."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    run: Any
    env: Any = None
    stop: dict[str, Any] = {}
    config: dict[str, Any] = {}
    num_samples: _StrictPositiveInt = 1
    storage_path: str = "~/ray_results"
    checkpoint_freq: int = Field(0, strict=True, ge=0)
    checkpoint_at_end: bool = True
    keep_checkpoints_num: _StrictPositiveInt | None = None
    checkpoint_score_attr: str | None = None
    checkpoint_score_order: str = Field("max", pattern="^(min|max)$")
    restore: Path | None = None
    scheduler: str = "fifo"
    scheduler_config: dict[str, Any] = {}
    max_failures: int | None = Field(None, strict=True, ge=-1)
    max_concurrent_trials: _StrictPositiveInt | None = None

    @classmethod
    def parse(cls, entry: Any, overrides: Mapping[str, Any]) -> Self:
        """Validates one entry of an experiment file, with the flags' `overrides` applied.

        An override replaces its key, except that `config` and `scheduler_config` are merged.
        """
        if not isinstance(entry, Mapping):
            raise InputError(f"Expected a mapping with `run`, `env` and `stop`, got {entry!r:.60}.")
        # A key with no value, for example when its lines are commented out, counts as unset.
        file_values = _rename_legacy_keys(
            {key: value for key, value in entry.items() if value is not None}
        )
        try:
            check_names("experiment key", file_values, [*cls.model_fields, "checkpoint_config"])
        except InputError as error:
            raise InputError(f"{error} A method's settings go under `config`.") from error
        values = file_values | dict(overrides)
        merged_keys = {"config"}
        # The options of one scheduler are not valid for another.
        if values.get("scheduler") == file_values.get("scheduler"):
            merged_keys.add("scheduler_config")
        for key in merged_keys & overrides.keys():
            values[key] = _merge_recursively(file_values.get(key, {}), overrides[key])
        experiment = parse_model(cls, values, "experiment key")
        return experiment._keep_run_length(file_values.get("stop"))

    def _keep_run_length(self, file_stop: Any) -> Self:
        """Keeps the file's env step limit, if `--stop` has none and the schedules refer to it."""
        if (
            isinstance(file_stop, Mapping)
            and contains_relative_schedule(self.config)
            and "total_env_steps" not in self.config
            and not find_env_step_limit(parse_stop_criteria(self.stop))
            and (limit := find_env_step_limit(parse_stop_criteria(file_stop)))
        ):
            return self.model_copy(update={"stop": self.stop | {ENV_STEPS: limit}})
        return self

    @property
    def trial_config(self) -> dict[str, Any]:
        """The config that Tune searches over and passes to each trial, with `run` and `env`."""
        if "run" in self.config:
            raise InputError("`run` must be a key of the experiment, not of its `config`.")
        return {"run": self.run, "env": self.env} | self.config


def is_search_spec(value: Any) -> bool:
    return isinstance(value, Mapping) and any(key in SEARCH_KEYS for key in value)


def _merge_recursively(base: Any, overrides: Any) -> Any:
    """Merges nested mappings. A search spec replaces, or is replaced, as a whole."""
    are_mappings = isinstance(base, Mapping) and isinstance(overrides, Mapping)
    if not are_mappings or is_search_spec(base) or is_search_spec(overrides):
        return overrides
    merged = {key: _merge_recursively(base.get(key), value) for key, value in overrides.items()}
    return {**base, **merged}


def _rename_legacy_keys(entry: dict[Any, Any]) -> dict[Any, Any]:
    """Renames the keys that the experiment files of other RLlib versions use."""
    if "local_dir" in entry:
        entry.setdefault("storage_path", entry.pop("local_dir"))
    checkpoint_config = entry.pop("checkpoint_config", {})
    if not isinstance(checkpoint_config, Mapping):
        raise InputError(f"`checkpoint_config` must be a mapping, got {checkpoint_config!r:.60}.")
    check_names("checkpoint_config key", checkpoint_config, CHECKPOINT_CONFIG_FIELDS)
    renamed = {CHECKPOINT_CONFIG_FIELDS[key]: value for key, value in checkpoint_config.items()}
    return renamed | entry
