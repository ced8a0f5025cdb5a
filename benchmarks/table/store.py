"""The CSV files of results, which several processes may write concurrently."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from langcomm_data.storage.files import write_atomically
from table.entries import BenchmarkEntry


@dataclass(frozen=True)
class ResultStore:
    """One row per task, entry and value of `index_column`. The task's column is named `game`."""

    path: Path
    index_column: str

    def read_rows(self) -> pd.DataFrame:
        if not self.path.exists():
            return pd.DataFrame(columns=["game", "entry", self.index_column, "settings"])
        return pd.read_csv(self.path, dtype={"settings": str})

    def get_rows(self, entry: BenchmarkEntry) -> pd.DataFrame:
        """Returns the rows that match the entry's fingerprint, indexed by `index_column`."""
        rows = self.read_rows()
        matches = rows[["game", "entry", "settings"]] == [entry.task, entry.name, entry.fingerprint]
        return rows[matches.all(axis=1)].set_index(self.index_column)

    def add_row(
        self, entry: BenchmarkEntry, index: float, metrics: dict[str, Any], lock_directory: Path
    ) -> None:
        key = {"game": entry.task, "entry": entry.name, self.index_column: index}
        row = key | {"settings": entry.fingerprint} | metrics
        with FileLock(lock_directory / f"{self.path.name}.lock"):
            rows = pd.DataFrame([*self.read_rows().to_dict("records"), row])
            rows = rows.drop_duplicates(list(key), keep="last").sort_values(list(key))
            write_atomically(self.path, rows.to_csv(index=False, float_format="%.5g").encode())
