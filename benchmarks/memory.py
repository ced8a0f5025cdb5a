"""Measures the total memory usage of all processes over a long training run.

python benchmarks/memory.py [--env-steps 10000000]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from table.entries import load_example_entry
from table.trials import train_entry


def main(env_steps: int = 10_000_000, width: int = 32) -> None:
    entry = load_example_entry("pp_v0", "GLC", "glc_pp_v0").override_config(hidden_size=width)
    entry = entry.scale_budget(env_steps / entry.env_steps)
    with TemporaryDirectory() as directory:
        trial, memory_gb = train_entry(entry, 0, Path(directory))
    peaks = [segment.max() for segment in np.array_split(memory_gb, 5)]
    print(f"{trial['env_steps']:,} env steps in {trial['wall_s']} s")
    print("Peak GB in each fifth of the run:", *(f"{peak:.2f}" for peak in peaks))
    print(f"The last is {peaks[-1] / peaks[0]:.2f} times the first.")


if __name__ == "__main__":
    typer.run(main)
