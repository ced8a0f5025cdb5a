"""`status.json` in a trial's directory, which records how the trial ended."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from rllib_langcomm.utils.storage_paths import StoragePath, write_file

STATUS_FILE = "status.json"

type TrialState = Literal["started", "failed", "reached_stop", "stopped_by_scheduler"]


@dataclass(frozen=True)
class TrialStatus:
    state: TrialState
    """`started` is also the state of a trial that is paused, interrupted or killed."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Under PBT, the current values of the searched and mutated settings."""
    checkpoint: str | None = None
    """The final checkpoint, relative to the run directory."""
    last_result: dict[str, Any] = field(default_factory=dict)
    """The scalar metrics of the final iteration, by flattened name."""
    metrics: dict[str, Any] | None = None
    """The result of the final evaluation, once that has ended."""

    @property
    def is_finished(self) -> bool:
        return self.state in ("reached_stop", "stopped_by_scheduler")

    @classmethod
    def read(cls, trial_directory: StoragePath) -> Self | None:
        """Returns None if the file is missing or damaged. Release 0.1.0 wrote none."""
        try:
            return cls(**json.loads((trial_directory / STATUS_FILE).read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return None

    def write(self, trial_directory: StoragePath) -> None:
        write_file(trial_directory / STATUS_FILE, json.dumps(vars(self), indent=1).encode())
