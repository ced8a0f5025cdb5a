"""Trains and evaluates one trial through the command-line interface."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from rllib_langcomm.analysis.history import TrialHistory
from table.entries import BenchmarkEntry

RLLIB, LANGCOMM = (str(Path(sys.executable).with_name(name)) for name in ("rllib", "langcomm"))
EVALUATION_SEED = 1000
"""Added to the trial's seed, so that each trial is evaluated on different episodes."""
CURVE_POINTS = 10
TASK_METRICS = ("episode_len_mean", "success_rate", "coins_collected")
REPORTED_METRICS = (
    *TASK_METRICS,
    *("bits_per_step", "muted_episode_len_mean", "muted_success_rate"),
    *("translation_accuracy", "translation_accuracy_constant", "translation_accuracy_salient"),
    *("sentence_cosine", "sentence_cosine_constant", "bleu", "bleu_constant", "topsim"),
    *("cosine", "cosine_constant", "held_out_cosine", "held_out_cosine_constant"),
)


def get_episode_count(task: str) -> int:
    return 100 if task == "coin" else 2000


def train_entry(
    entry: BenchmarkEntry, seed: int, directory: Path
) -> tuple[dict[str, Any], list[float]]:
    """Returns the trial's JSON report, and the total PSS in GB, sampled every 10 seconds."""
    directory.mkdir(parents=True, exist_ok=True)
    experiment_path = directory / "experiment.yaml"
    experiment_path.write_text(
        json.dumps({"run": entry.override_config(seed=seed).experiment}), encoding="utf-8"
    )
    command = [
        RLLIB,
        "train",
        "file",
        str(experiment_path),
        "--storage-path",
        str(directory),
        "--json",
    ]
    start_time, memory_gb, report = time.perf_counter(), [], None
    with (directory / "log.txt").open("wb") as log:
        process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=log)
    while report is None:
        with suppress(psutil.Error):
            process_tree = [process, *process.children(recursive=True)]
            memory_gb.append(sum(member.memory_full_info().pss for member in process_tree) / 1e9)
        with suppress(subprocess.TimeoutExpired):
            report, _ = process.communicate(timeout=10)
    if process.returncode:
        raise RuntimeError(f"{entry.name} failed on {entry.task}; see {directory / 'log.txt'}.")
    return json.loads(report)["trials"][0] | {
        "wall_s": round(time.perf_counter() - start_time)
    }, memory_gb


def run_search_trial(entry: BenchmarkEntry, seed: int, directory: Path) -> dict[str, Any]:
    trial, _ = train_entry(entry, seed, directory)
    return {name: trial.get(name) for name in TASK_METRICS}


def train_and_analyze(entry: BenchmarkEntry, seed: int, directory: Path) -> dict[str, Any]:
    trial, memory_gb = train_entry(entry, seed, directory)
    cost = {"wall_s": trial["wall_s"], "memory_gb": round(max(memory_gb), 2)}
    flags = [
        "--episodes",
        str(get_episode_count(entry.task)),
        "--seed",
        str(EVALUATION_SEED + seed),
    ]
    command = [LANGCOMM, "analyze", trial["checkpoint"], "--json", *flags]
    metrics = json.loads(subprocess.check_output(command))
    curve = _format_learning_curve(entry, Path(trial["checkpoint"]))
    return cost | {name: metrics.get(name) for name in REPORTED_METRICS} | {"curve": curve}


def _format_learning_curve(entry: BenchmarkEntry, checkpoint: Path) -> str:
    """Returns the mean over training episodes in each tenth of the budget, separated by spaces."""
    name = "coins_collected" if entry.task == "coin" else "episode_len_mean"
    values = TrialHistory.from_checkpoint(checkpoint).curve[name].dropna()
    bin_indices = np.minimum(values.index * CURVE_POINTS // entry.env_steps, CURVE_POINTS - 1)
    means = values.groupby(bin_indices).mean()
    return " ".join(f"{mean:.2f}" for mean in np.interp(range(CURVE_POINTS), means.index, means))
