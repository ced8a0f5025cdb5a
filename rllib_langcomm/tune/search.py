"""Converts a file's search specs to Tune's search space, and enumerates its trial configs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, override

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import BasicVariantGenerator
from ray.tune.search.variant_generator import generate_variants, parse_spec_vars

from langcomm_envs.errors import InputError
from rllib_langcomm.tune.experiment import MAX_TRIALS, SEARCH_KEYS, is_search_spec
from rllib_langcomm.utils.ray_internals import make_search_rng

# Fixed, so that a file always gives the same trials, and Tune runs the trials that were validated.
_SAMPLING_SEED = 0


@dataclass(frozen=True)
class TrialEdit:
    """What changes in a trial whose method does not use some of the experiment's settings."""

    unused_names: frozenset[str]
    """They are None among the trial's sampled values."""
    removed_names: frozenset[str]
    """The unused settings that are removed from its config."""
    is_duplicate: bool
    """Whether an earlier trial differs only in unused settings, so that this one does not run."""


class _EditingVariantGenerator(BasicVariantGenerator):
    def __init__(self, edits: Mapping[int, TrialEdit], **options: Any) -> None:
        super().__init__(**options)
        self._edits = edits

    @property
    @override
    def total_samples(self) -> int:
        return super().total_samples - sum(edit.is_duplicate for edit in self._edits.values())

    @override
    def next_trial(self) -> Trial | None:
        while trial := super().next_trial():
            index = int(trial.trial_id.rpartition("_")[2])
            if (edit := self._edits.get(index)) is None:
                return trial
            if not edit.is_duplicate:
                return _edit_trial(trial, edit)
            self.on_trial_complete(trial.trial_id)
        return None


def _edit_trial(trial: Trial, edit: TrialEdit) -> Trial:
    for name in edit.removed_names:
        trial.config.pop(name, None)
    for name in trial.evaluated_params:
        if name.partition("/")[0] in edit.unused_names:
            trial.evaluated_params[name] = None
    return trial


class SearchSpace:
    """Combines each sample of the distributions with every grid point, and so with every seed."""

    def __init__(self, config: Mapping[str, Any], num_samples: int) -> None:
        self.param_space = parse_search_specs(config)
        _, distributions, grids = parse_spec_vars(self.param_space)
        self.trial_count = num_samples * math.prod(len(grid.categories) for _, grid in grids)
        if self.trial_count > MAX_TRIALS:
            raise InputError(
                f"The search has {self.trial_count:,} trials, and the maximum is {MAX_TRIALS:,}."
            )
        self.num_samples = num_samples
        self.searched_names = {path[0] for path, _ in (*distributions, *grids)}
        self._edits: dict[int, TrialEdit] = {}
        if num_samples > 1 and not distributions and isinstance(seed := config.get("seed"), int):
            # Samples with the same seed would be identical trials.
            self.param_space["seed"] = tune.grid_search(list(range(seed, seed + num_samples)))
            self.num_samples = 1

    def edit_trials(self, edits: Mapping[int, TrialEdit]) -> None:
        """Applies `edits`, by index in the unedited `generate_trial_configs`. Call it once."""
        self._edits = dict(edits)
        self.trial_count -= sum(edit.is_duplicate for edit in edits.values())

    def generate_trial_configs(self) -> Iterator[dict[str, Any]]:
        """Yields the config of each trial, as `make_search_algorithm` will generate it."""
        for index, config in enumerate(self._generate_variants()):
            if (edit := self._edits.get(index)) is None:
                yield config
            elif not edit.is_duplicate:
                yield {name: config[name] for name in config if name not in edit.removed_names}

    def _generate_variants(self) -> Iterator[dict[str, Any]]:
        rng = make_search_rng(_SAMPLING_SEED)
        # Nested under `config`, where a `tune.sample_from` function expects it.
        spec = {"config": self.param_space}
        for _ in range(self.num_samples):
            for _, variant in generate_variants(spec, constant_grid_search=True, random_state=rng):
                yield variant["config"]

    def make_search_algorithm(self, max_concurrent: int | None) -> BasicVariantGenerator:
        return _EditingVariantGenerator(
            self._edits,
            max_concurrent=max_concurrent or 0,
            constant_grid_search=True,
            random_state=_SAMPLING_SEED,
        )


def parse_search_specs(value: Any, name: str = "config") -> Any:
    """Returns `value` with each nested search spec replaced by Tune's object for it."""
    if type(value) is list:
        return [parse_search_specs(item, name) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"eval"}:
        raise InputError(f"`{name}` uses `eval`. Use {', '.join(SEARCH_KEYS)} or a Python file.")
    if is_search_spec(value):
        return _parse_search_spec(value, name)
    return {key: parse_search_specs(item, str(key)) for key, item in value.items()}


def _parse_search_spec(spec: dict[str, Any], name: str) -> Any:
    if len(spec) > 1:
        raise InputError(f"The search over `{name}` must have one key, got {list(spec)}.")
    ((kind, values),) = spec.items()
    if kind in ("grid_search", "choice"):
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"The `{kind}` of `{name}` must be a non-empty list, got {values!r}.")
        _, distributions, grids = parse_spec_vars({name: parse_search_specs(list(values), name)})
        if distributions or grids:
            raise InputError(f"The `{kind}` of `{name}` contains a nested search.")
        return getattr(tune, kind)(list(values))
    bound_type = int if kind == "randint" else int | float
    exclusive_minimum = 0 if kind == "loguniform" else -math.inf
    if not (
        isinstance(values, list)
        and len(values) == 2
        and all(isinstance(bound, bound_type) for bound in values)
        and exclusive_minimum < values[0] < values[1] < math.inf
    ):
        expected = {"randint": "integers", "loguniform": "positive numbers"}.get(kind, "numbers")
        raise InputError(
            f"The `{kind}` of `{name}` must be two increasing {expected}, got {values!r}."
        )
    return getattr(tune, kind)(*values)
