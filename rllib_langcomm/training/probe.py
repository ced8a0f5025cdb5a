"""Runs a method's components on a tiny batch, to find the settings read and the metrics logged."""

from collections import ChainMap
from collections.abc import Iterator
from typing import Any, override

import numpy as np
import torch
import tree

from rllib_langcomm.language.context import RunContext
from rllib_langcomm.settings import Settings
from rllib_langcomm.training.catalog import TeamCatalog
from rllib_langcomm.training.evaluation import make_collector
from rllib_langcomm.training.optimizers import build_optimizers

MAX_PROBE_HIDDEN_SIZE = 256
"""Validation builds networks of at most this size, so that it never exhausts memory."""

_NUM_ENVS, _FRAGMENT_LENGTH = 2, 3


def build_small_catalog(config: Any, settings: Settings, hidden_size: int) -> TeamCatalog:
    """Returns the catalog of `config`'s method for `settings`, with at most `hidden_size`."""
    settings = settings.model_copy(update={"hidden_size": min(settings.hidden_size, hidden_size)})
    return TeamCatalog(RunContext(settings, config.make_env()), config.losses, config.connectors)


def _record_reads(settings: Settings, names: set[str]) -> Settings:
    """Returns a copy of `settings` that adds the name of each attribute read to `names`."""

    class RecordingSettings(type(settings)):  # type: ignore[misc]
        @override
        def __getattribute__(self, name: str) -> Any:
            names.add(name)
            return super().__getattribute__(name)

    return RecordingSettings.model_construct(**dict(settings))


class Probe:
    """One update of a method, which runs only as far as a question requires.

    If a stage fails, as without the dataset file, every setting counts as read and the metrics as
    unknown. Training then reports the error itself.
    """

    def __init__(self, config: Any, settings: Settings) -> None:
        self.has_channel = True
        self._read_names: set[str] = set()
        self._metric_names: set[str] = set()
        self.has_failed = False
        self._stages = self._run_stages(config, _record_reads(settings, self._read_names))

    def reads_setting(self, name: str) -> bool:
        while name not in self._read_names and self._run_next_stage():
            pass
        return self.has_failed or name in self._read_names

    def list_metric_names(self) -> set[str] | None:
        """Returns the names that the connectors and the loss terms log, or None if unknown."""
        while self._run_next_stage():
            pass
        return None if self.has_failed else self._metric_names

    def _run_next_stage(self) -> bool:
        try:
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                return next(self._stages, False)
        except Exception:
            self.has_failed = True
            return False

    def _run_stages(self, config: Any, settings: Settings) -> Iterator[bool]:
        catalog = build_small_catalog(config, settings, MAX_PROBE_HIDDEN_SIZE)
        team = catalog.build_team()
        self.has_channel = team.message_dim > 0
        yield True
        collector = make_collector(team, config.make_env, _NUM_ENVS, np.random.SeedSequence(0))
        rollout = collector.collect_fragment(_FRAGMENT_LENGTH)
        batch = tree.map_structure(torch.from_numpy, rollout.batch)
        metrics: dict[str, Any] = {}
        with torch.no_grad():
            for connector in catalog.connectors:
                batch |= connector.compute(batch, team, metrics)
        data = ChainMap(team(batch), batch)
        for term in catalog.terms:
            metrics[f"{term.name}_loss"] = term(data, metrics)
            if term.weight is not None:
                metrics[f"{term.name}_weight"] = settings.at(term.weight, 0)
        self._metric_names = set(metrics)
        yield True
        # Last, because torch's first optimizer imports its compiler.
        build_optimizers(settings, team)
        yield True


def _summarize(value: Any) -> str:
    """Reduces a number or a schedule to whether it is 0, which is what switches components."""
    if isinstance(value, list):
        return str(any(level for _, level in value))
    return str(bool(value)) if isinstance(value, int | float) else repr(value)


_probes: dict[tuple[type, str], Probe] = {}


def get_probe(config: Any, settings: Settings) -> Probe:
    """Returns a probe that the trials of a sweep share if they differ only in magnitudes."""
    env_options = {
        name: value for name, value in config.env_config.items() if not isinstance(value, float)
    }
    values = [_summarize(value) for name, value in settings if name != "seed"]
    key = (type(config), repr((config.env, env_options, values)))
    if key not in _probes or _probes[key].has_failed:
        _probes[key] = Probe(config, settings)
    return _probes[key]
