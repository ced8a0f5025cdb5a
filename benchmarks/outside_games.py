"""Trains the experiments of examples/mpe, and prints their returns before and after training.

    cd examples/mpe && python make_dataset.py
    python ../../benchmarks/outside_games.py speaker_listener.yaml spread.yaml

Trials run sequentially in this process, so that each can be evaluated before training.
"""

import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch
import typer

from rllib_langcomm import evaluate, load_team
from rllib_langcomm.tune.algorithms import build_config
from rllib_langcomm.tune.files import parse_experiments, read_entries
from rllib_langcomm.tune.metrics import ENV_STEPS
from rllib_langcomm.tune.search import SearchSpace

EVALUATION_SEED = 1000


def run_trial(
    trial_config: dict[str, Any], env_steps: int, episodes: int
) -> dict[str, float | None]:
    algorithm = build_config(trial_config).build_algo()

    def evaluate_return(mute: bool = False) -> float | None:
        with TemporaryDirectory() as directory:
            trained = load_team(algorithm.save_to_path(directory))
        seed = EVALUATION_SEED + trial_config["seed"]
        metrics = evaluate(trained.team, trained.config.make_env, episodes, seed, mute)
        return metrics["episode_return_mean"]

    initial_return, start_time = evaluate_return(), time.process_time()
    while algorithm.train()[ENV_STEPS] < env_steps:
        pass
    row = {
        "cpu_s": time.process_time() - start_time,
        "untrained": initial_return,
        "trained": evaluate_return(),
    }
    row["muted"] = None if algorithm.config.speaker == "none" else evaluate_return(mute=True)
    algorithm.stop()
    return row


def main(files: list[Path], seeds: int = 3, first_seed: int = 0, episodes: int = 200) -> None:
    torch.set_num_threads(1)
    trials = [
        (
            f"{name} {trial_config['run']} {trial_config.get('env_config', '')}",
            trial_config,
            experiment.stop[ENV_STEPS],
        )
        for file in files
        for name, experiment in parse_experiments(read_entries(file), {}).items()
        for trial_config in SearchSpace(experiment.trial_config, 1).generate_trial_configs()
    ]
    rows = []
    for seed, (label, trial_config, env_steps) in product(
        range(first_seed, first_seed + seeds), trials
    ):
        rows.append(
            {"trial": label} | run_trial(trial_config | {"seed": seed}, env_steps, episodes)
        )
        print(seed, rows[-1], flush=True)
    table = pd.DataFrame(rows).set_index("trial").astype(float).groupby("trial")
    print(table.agg(["mean", "sem"]).round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
