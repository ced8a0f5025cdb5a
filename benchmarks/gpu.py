"""Checks and times training on one GPU. It needs 16 cores, and takes about ten minutes.

    python benchmarks/gpu.py [NAME ...]

Each NAME selects a case of `CASES`. A case runs alone, in its own process, and prints one line.
"""

import csv
import json
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median
from typing import Annotated, Any

import typer
import yaml

ROOT = Path(__file__).parents[1]
GRAPH_SETTINGS = {"use_cuda_graph": True}
SWEEP_EXAMPLE, SWEEP_SEEDS = "glc_pp_10x10", 20
SWEEP_SETTINGS = {
    "env_config": {"size": 10, "vision": 1, "max_steps": 40, "n_predators": 5},
    "num_gpus_per_learner": 1 / SWEEP_SEEDS,
}
ENV_STEPS = "num_env_steps_sampled_lifetime"


def format_rate(rate: float, required: int, goal: int) -> str:
    verdict = "passed" if rate >= required else "FAILED"
    return f"{verdict}: {rate:,.0f} env steps/s (required {required:,}, goal {goal:,})"


@contextmanager
def train_example(example: str, seeds: int, settings: dict[str, Any]) -> Iterator[list[Any]]:
    """Runs `rllib train file`, and yields each trial's report while its files exist."""
    config = GRAPH_SETTINGS | settings | {"seed": {"grid_search": list(range(seeds))}}
    with tempfile.TemporaryDirectory() as directory:
        command = ["rllib", "train", "file", str(ROOT / f"tuned_examples/{example}.yaml"), "--json"]
        command += ["--config", json.dumps(config), "--storage-path", directory]
        command += ["--ray-num-cpus", str(SWEEP_SEEDS)]
        yield json.loads(subprocess.check_output(command))["trials"]


def build_example_config(example: str, settings: dict[str, Any]) -> tuple[Any, int]:
    """Returns an example's config with `settings`, and the env steps at which it stops."""
    from rllib_langcomm.tune.algorithms import build_config

    (entry,) = yaml.safe_load((ROOT / f"tuned_examples/{example}.yaml").read_text()).values()
    env_steps = entry["stop"][ENV_STEPS]
    trial_config = {"run": entry["run"], "env": entry["env"], "total_env_steps": env_steps}
    return build_config(trial_config | entry["config"] | GRAPH_SETTINGS | settings), env_steps


def run_tests() -> str:
    command = [sys.executable, "-m", "pytest", "-q", "-n", "6", "tests/algorithm/test_gpu.py"]
    failed = subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode
    return "FAILED" if failed else "passed"


def time_glc() -> str:
    """`glc_pp_v0` as shipped. Tune's training time includes the warm-up and the capture."""
    with train_example("glc_pp_v0", 1, {"num_gpus_per_learner": 1}) as (trial,):
        lines = Path(trial["path"], "result.json").read_text().splitlines()
    results = [json.loads(line) for line in lines]
    last, rates = results[-1], [result["env_steps_per_second"] for result in results]
    summary = format_rate(last[ENV_STEPS] / last["time_total_s"], 300_000, 1_000_000)
    return f"{summary} over {last['time_total_s']:.1f} s; median of reports {median(rates):,.0f}"


def time_lg_tom() -> str:
    """The setting of table 4 of the LG-ToM paper, for 10 s after the first report."""
    settings = {"num_envs_per_env_runner": 512, "train_batch_size": 8192, "hidden_size": 128}
    settings |= {"num_epochs": 2, "minibatch_size": 1024, "num_gpus_per_learner": 1}
    algorithm = build_example_config("ablations/lg_tom_coin_convolutions", settings)[0].build_algo()
    initial_steps = env_steps = algorithm.train()[ENV_STEPS]
    start_time = time.perf_counter()
    while (duration := time.perf_counter() - start_time) < 10:
        env_steps = algorithm.train()[ENV_STEPS]
    return format_rate((env_steps - initial_steps) / duration, 79_000, 160_000)


def time_sweep(train_seeds: Callable[[], int]) -> str:
    """Includes the imports, Ray's start-up and each seed's final checkpoint."""
    start_time = time.perf_counter()
    env_steps = train_seeds()
    duration = time.perf_counter() - start_time
    return f"{format_rate(env_steps / duration, 317_000, 650_000)} over {duration:.0f} s"


def train_seeds_as_trials() -> int:
    with train_example(SWEEP_EXAMPLE, SWEEP_SEEDS, SWEEP_SETTINGS) as trials:
        return sum(trial["env_steps"] for trial in trials)


def train_seeds_as_streams() -> int:
    def train_algorithm(algorithm: Any, stop_steps: int) -> int:
        while (env_steps := algorithm.train()[ENV_STEPS]) < stop_steps:
            pass
        with tempfile.TemporaryDirectory() as directory:
            algorithm.save_to_path(directory)
        return env_steps

    with ThreadPoolExecutor(SWEEP_SEEDS) as pool:
        futures = []
        for seed in range(SWEEP_SEEDS):
            config, steps = build_example_config(SWEEP_EXAMPLE, SWEEP_SETTINGS | {"seed": seed})
            futures.append(pool.submit(train_algorithm, config.build_algo(), steps))
        return sum(future.result() for future in futures)


def compare_learning(example: str, task: str, entry: str) -> str:
    """Compares the mean episode length of three seeds with the CPU runs' 95% interval."""
    from rllib_langcomm import evaluate, load_team
    from rllib_langcomm.analysis.statistics import compute_confidence_half_width
    from table.trials import EVALUATION_SEED, get_episode_count

    with (ROOT / "benchmarks/results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["game"], row["entry"]) == (task, entry)]
    expected = [float(row["episode_len_mean"]) for row in rows]
    lengths = []
    with train_example(example, 3, {"num_gpus_per_learner": 0.3}) as trials:
        for seed, trial in enumerate(trials):
            trained, episodes = load_team(trial["checkpoint"]), get_episode_count(task)
            metrics = evaluate(
                trained.team, trained.config.make_env, episodes, EVALUATION_SEED + seed
            )
            lengths.append(metrics["episode_len_mean"])
    half_width = compute_confidence_half_width(expected)
    verdict = "passed" if abs(mean(lengths) - mean(expected)) <= half_width else "FAILED"
    return (
        f"{verdict}: {mean(lengths):.2f} steps ({', '.join(f'{value:.2f}' for value in lengths)}); "
        f"on a CPU {mean(expected):.2f} ± {half_width:.2f}"
    )


CASES: dict[str, Callable[[], str]] = {
    "tests": run_tests,
    "glc": time_glc,
    "lg_tom": time_lg_tom,
    "sweep_trials": lambda: time_sweep(train_seeds_as_trials),
    "sweep_streams": lambda: time_sweep(train_seeds_as_streams),
    "glc_learning": lambda: compare_learning("glc_pp_v0", "pp_v0", "GLC"),
    "lg_tom_learning": lambda: compare_learning("lg_tom_pp_v0", "pp_v0", "LGToM"),
}


def main(names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    names = names or list(CASES)
    if unknown_names := sorted(set(names) - CASES.keys()):
        raise typer.BadParameter(f"No case is named {unknown_names[0]}: {', '.join(CASES)}.")
    if len(names) > 1:
        statuses = [subprocess.run([sys.executable, __file__, name]).returncode for name in names]
        raise typer.Exit(int(any(statuses)))
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    summary = "FAILED with an exception"
    try:
        summary = CASES[names[0]]()
    finally:
        print(f"{names[0]:<16}{summary}", flush=True)
    raise typer.Exit(int(summary.startswith("FAILED")))


if __name__ == "__main__":
    typer.run(main)
