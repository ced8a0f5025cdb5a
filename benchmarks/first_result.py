"""Times the command line: `--help`, a config error, and the time to reach the published result.

    python benchmarks/first_result.py

The last compares `rllib example run glc_usar` with GLC's published mean episode length of 14.9.
Run this on an idle machine.
"""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

RLLIB = str(Path(sys.executable).with_name("rllib"))
EXAMPLE_ARGS = ("example", "run", "glc_usar")
PUBLISHED_EPISODE_LENGTH = 14.9


def time_command(*args: str) -> float:
    start_time = time.perf_counter()
    subprocess.run([RLLIB, *args], capture_output=True, check=False)
    return time.perf_counter() - start_time


def time_published_result(storage_path: Path, seed: int, seconds: int) -> str:
    """Trains for `seconds`, then evaluates each checkpoint with a separate evaluation seed."""
    flags = ["--config", json.dumps({"seed": seed}), "--keep-checkpoints-num", "100"]
    start_time = time.time()
    command = [RLLIB, *EXAMPLE_ARGS, *flags, "--storage-path", str(storage_path)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        time.sleep(seconds)
        process.send_signal(signal.SIGINT)

    from rllib_langcomm.inference.loading import evaluate_checkpoint

    for path in sorted(storage_path.rglob("team.json")):
        metrics = evaluate_checkpoint(path.parent, episodes=2000, seed=1000 + seed)
        if (episode_length := metrics["episode_len_mean"]) < PUBLISHED_EPISODE_LENGTH:
            elapsed_seconds = path.stat().st_mtime - start_time
            details = f"{episode_length:.1f} steps, after {metrics['env_steps']:,} env steps"
            return f"{elapsed_seconds:.1f} s ({details})"
    return f"more than {seconds} s"


def main(seeds: int = 3, seconds: int = 40) -> None:
    print(f"--help: {time_command('--help'):.2f} s")
    print(f"An invalid config: {time_command(*EXAMPLE_ARGS, '--config', '{gama: 1}'):.1f} s")
    for seed in range(seeds):
        with TemporaryDirectory() as storage_path:
            summary = time_published_result(Path(storage_path), seed, seconds)
        print(f"Seed {seed}: {summary}", flush=True)


if __name__ == "__main__":
    typer.run(main)
