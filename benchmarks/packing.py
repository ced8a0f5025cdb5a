"""Compares the throughput of concurrent trials with that of one trial. Run on an idle machine.

python benchmarks/packing.py --trials 2
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import typer

RLLIB = str(Path(sys.executable).with_name("rllib"))


def measure_total_throughput(example: str, num_trials: int, seconds: int) -> float:
    """Returns env steps per wall-clock second while all trials run, including Tune's overhead."""
    with TemporaryDirectory() as storage_path:
        flags = ["--num-samples", str(num_trials), "--stop", json.dumps({"time_total_s": seconds})]
        command = [RLLIB, "example", "run", example, *flags, "--storage-path", storage_path]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        paths = Path(storage_path).glob("*/run_*/trial_*/progress.csv")
        logs = [pd.read_csv(path, index_col="timestamp")["timesteps_total"] for path in paths]
    start, end = max(log.index[0] for log in logs), min(log.index[-1] for log in logs)
    overlaps = [log.loc[start:end] for log in logs]
    if any(log.index.nunique() < 2 for log in overlaps):
        sys.exit("The trials did not overlap. Lower --trials or raise --seconds.")
    return sum((log.iloc[-1] - log.iloc[0]) / (log.index[-1] - log.index[0]) for log in overlaps)


def main(example: str = "glc_pp_v1", trials: int = 2, seconds: int = 60) -> None:
    single_throughput, total_throughput = (
        measure_total_throughput(example, count, seconds) for count in (1, trials)
    )
    print(f"1 trial: {single_throughput:,.0f} env steps/s")
    ratio = total_throughput / single_throughput
    print(f"{trials} trials: {total_throughput:,.0f} env steps/s, {ratio:.2f} times as many")


if __name__ == "__main__":
    typer.run(main)
