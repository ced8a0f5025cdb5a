"""Trains on model-written language, and measures how true the translations are.

    python benchmarks/translation.py DIRECTORY --jobs 2

A trial whose checkpoint is in DIRECTORY is not trained again. `data/pp_v0_dialogue.csv` holds nine
model-played episodes; importing it needs the `embed` extra.
"""

import json
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import torch
import typer

from langcomm_data.assemble import embed_frame
from langcomm_data.dataset import load_dataset
from langcomm_data.embedders import make_embedder
from langcomm_data.importing import read_table
from langcomm_envs import make_game
from rllib_langcomm import load_team
from rllib_langcomm.analysis.study import analyze
from rllib_langcomm.tune.algorithms import build_config
from rllib_langcomm.utils.temporary_ray import temporary_ray
from table.entries import ENV_STEPS, SEEDS, BenchmarkEntry, load_example_entry
from table.trials import EVALUATION_SEED, get_episode_count

DIALOGUE_STEPS = 700_000
TOKEN_SMOOTHING = 0.002
METRIC_NAMES = (
    *("episode_len_mean", "success_rate", "coins_collected", "muted_episode_len_mean"),
    *("roundtrip_episode_len_mean", "residual_bits"),
    *("translation_precision", "translation_coverage", "facts_precision", "facts_coverage"),
    *("false_statement_rate", "facts_exact_salient"),
)


def list_cases(directory: Path) -> list[BenchmarkEntry]:
    datasets = {task: task for task in ("pp_v0", "pp_v1", "usar", "usar_scout")}
    cases = [
        load_example_entry(task, f"{method}_{task}", f"{method}_{task}").override_config(
            dataset=f"builtin:{name}_llm", **settings
        )
        for method, extra, settings in (
            ("glc", {}, {}),
            ("lg_tom", {"coin": "coin_game"}, {"token_smoothing": TOKEN_SMOOTHING}),
        )
        for task, name in (datasets | extra).items()
    ]
    short_run = cases[0].scale_budget(DIALOGUE_STEPS / cases[0].env_steps)
    return cases + [
        short_run.override_config(
            f"glc_{name}", dataset=str(directory / f"{name}.parquet"), lookup="nearest"
        )
        for name in ("dialogue", "annotated")
    ]


def write_dialogue_datasets(directory: Path) -> None:
    """Writes the dialogue alone, and with the descriptions that `annotate` adds to it."""
    env, embedder = make_game("predator_prey", {"vision": 0}), make_embedder()
    table = read_table(Path(__file__).with_name("data") / "pp_v0_dialogue.csv", env)
    dialogue, descriptions = table.to_dataset(embedder), load_dataset("builtin:pp_v0_llm")
    dialogue.save(directory / "dialogue.parquet")
    frame = pd.concat([dialogue.frame, descriptions.frame], ignore_index=True)
    embed_frame(descriptions.info, frame, embedder).save(directory / "annotated.parquet")


def run_trial(directory: Path, overrides: dict, case: BenchmarkEntry, seed: int) -> dict:
    torch.set_num_threads(1)
    checkpoint = directory / case.name / f"seed_{seed}"
    if not (checkpoint / "team.json").exists():
        trial_config = {key: case.experiment[key] for key in ("run", "env")} | case.config
        with temporary_ray(None, num_cpus=1):
            algorithm = build_config(trial_config | overrides | {"seed": seed}).build_algo()
            while algorithm.train()[ENV_STEPS] < case.env_steps:
                pass
            algorithm.save_to_path(checkpoint)
            algorithm.stop()
    result = analyze(load_team(checkpoint), get_episode_count(case.task), EVALUATION_SEED + seed)
    row = {"case": case.name, "seed": seed} | {key: result.metrics.get(key) for key in METRIC_NAMES}
    print(json.dumps(row), flush=True)
    return row


def main(
    directory: Path, jobs: int = 1, only: str = "", config: str = "{}", seeds: int = len(SEEDS)
) -> None:
    """`only` is a regular expression on the cases' names, and `config` is merged over each."""
    directory.mkdir(parents=True, exist_ok=True)
    cases = [case for case in list_cases(directory) if re.search(only, case.name)]
    paths = [Path(case.config["dataset"]) for case in cases]
    if any(path.suffix == ".parquet" and not path.exists() for path in paths):
        write_dialogue_datasets(directory)
    trials = [(case, seed) for case in cases for seed in range(seeds)]
    with ProcessPoolExecutor(jobs, get_context("spawn")) as executor:
        run = partial(run_trial, directory, json.loads(config))
        rows = pd.DataFrame(executor.map(run, *zip(*trials, strict=True)))
    rows.to_csv(directory / "translation.csv", index=False, float_format="%.5g")
    means = rows.drop(columns="seed").astype(dict.fromkeys(METRIC_NAMES, float))
    print(means.groupby("case", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    typer.run(main)
