"""Runs the trials that have no row in the CSV files."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from table import reference_teams, trials
from table.entries import SEEDS, BenchmarkEntry
from table.store import ResultStore

LR_FACTORS = (1.0, 0.3)
"""The multiples of a task's learning rate that the search tries for each method."""
SEARCH_BUDGET_FRACTION, SEARCH_SEED = 0.25, 100


def compute_search_cost(metrics: pd.DataFrame) -> pd.Series:
    """Returns the objective to minimize. Failure is penalized, since it can shorten episodes."""
    if metrics["coins_collected"].notna().any():
        return -metrics["coins_collected"]
    return metrics["episode_len_mean"] + 100 * (1 - metrics["success_rate"])


@dataclass(frozen=True)
class BenchmarkRunner:
    results: ResultStore
    lr_search_results: ResultStore
    storage_path: Path

    def run_missing_seeds(self, entry: BenchmarkEntry) -> None:
        """Does nothing if another thread or process holds the entry's lock."""
        directory = self.storage_path / entry.task / re.sub(r"\W+", "_", entry.name)
        directory.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout), FileLock(directory / "lock", timeout=0):
            for seed in sorted(set(SEEDS) - set(self.results.get_rows(entry).index)):
                self._run_and_store(
                    self.results, entry, seed, self._make_job(entry, seed, directory)
                )

    def _make_job(
        self, entry: BenchmarkEntry, seed: int, directory: Path
    ) -> Callable[[], dict[str, Any]]:
        if entry.name in (reference_teams.RANDOM, reference_teams.SCRIPTED):
            return partial(reference_teams.evaluate_reference_team, entry, seed)
        lr_factor, directory = self._search_lr_factor(entry, directory), directory / f"seed_{seed}"
        return lambda: (
            {"rate_share": lr_factor}
            | trials.train_and_analyze(entry.scale_lr(lr_factor), seed, directory)
        )

    def _search_lr_factor(self, entry: BenchmarkEntry, directory: Path) -> float:
        if not entry.search_lr:
            return 1.0
        for lr_factor in LR_FACTORS:
            if lr_factor not in self.lr_search_results.get_rows(entry).index:
                search_entry = entry.scale_lr(lr_factor).scale_budget(SEARCH_BUDGET_FRACTION)
                job = partial(
                    trials.run_search_trial,
                    search_entry,
                    SEARCH_SEED,
                    directory / f"rate_{lr_factor}",
                )
                self._run_and_store(self.lr_search_results, entry, lr_factor, job)
        return float(compute_search_cost(self.lr_search_results.get_rows(entry)).idxmin())

    def _run_and_store(
        self,
        store: ResultStore,
        entry: BenchmarkEntry,
        index: float,
        job: Callable[[], dict[str, Any]],
    ) -> None:
        store.add_row(entry, index, job(), self.storage_path)
        print(f"{entry.task}: {entry.name}, {store.index_column} {index}", flush=True)
