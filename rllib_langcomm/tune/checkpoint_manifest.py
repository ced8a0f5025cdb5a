"""`manifest.json` in a trial's checkpoint: the sizes of its files, and its iteration's metrics.

Tune copies a checkpoint's files to the storage in no order, and RLlib restores a checkpoint that
lacks some, so only the manifest shows that a checkpoint is complete.
"""

import json
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from ray.tune.utils import flatten_dict

from rllib_langcomm.analysis.replicates import STOP_CRITERIA_KEY
from rllib_langcomm.utils.storage_paths import StoragePath, list_file_sizes, write_file

MANIFEST_FILE = "manifest.json"


def extract_scalars(result: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the numbers in a training result, by flattened name, and its stop criteria."""
    values = flatten_dict({name: value for name, value in result.items() if name != "config"})
    numbers = {
        name: int(value) if isinstance(value, Integral) else float(value)
        for name, value in values.items()
        if isinstance(value, Real)
    }
    return numbers | {name: values[name] for name in values.keys() & {STOP_CRITERIA_KEY}}


def write_manifest(checkpoint: StoragePath, result: Mapping[str, Any]) -> None:
    file_sizes = list_file_sizes(checkpoint)
    file_sizes.pop(MANIFEST_FILE, None)
    manifest = {"file_sizes": file_sizes, "result": extract_scalars(result)}
    write_file(checkpoint / MANIFEST_FILE, json.dumps(manifest, indent=1).encode())


def read_checkpoint_result(checkpoint: StoragePath) -> dict[str, Any] | None:
    """Returns the metrics of the checkpoint's iteration, or None if it is incomplete."""
    try:
        manifest = json.loads((checkpoint / MANIFEST_FILE).read_bytes())
        is_complete = manifest["file_sizes"].items() <= list_file_sizes(checkpoint).items()
        return dict(manifest["result"]) if is_complete else None
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None
