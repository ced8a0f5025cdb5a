"""Measures the throughput of each method, env size and pipeline on one core, relative to GLC.

    python benchmarks/scaling.py [--seconds 2] [--rounds 3] [NAME ...]

Each NAME selects the cases whose name contains it. Settings not in a case's name are the defaults.
"""

# Imported first, since it limits the process to one core.
import throughput  # noqa: F401  # isort: skip

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from ray.rllib.algorithms.ppo import PPOConfig
from rich.progress import track

from langcomm_data.dataset import Dataset, load_dataset
from langcomm_data.storage.texts import TEXT_COLUMNS, Texts, index_sentences
from langcomm_envs import ENVS
from langcomm_envs.wrappers.parallel_env_view import ParallelEnvView
from rllib_langcomm import METHODS, evaluate
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.stock import with_agent_modules, with_team_module
from rllib_langcomm.utils.temporary_ray import temporary_ray
from timing import measure_throughput

BenchmarkCase = Callable[[float], float]
"""Takes an approximate duration in seconds, and returns env steps per second."""

PREDATOR_PREY = "predator_prey"
NO_LANGUAGE = {"language_weight": 0}
"""For the envs that have no built-in dataset."""


def build_method_config(
    method: str, env: str = PREDATOR_PREY, env_config: Any = None, **settings: Any
) -> TeamConfig:
    config = METHODS[method].get_default_config().environment(env, env_config=env_config or {})
    return config.training(**settings)


def make_training_case(*args: Any, **settings: Any) -> BenchmarkCase:
    return lambda seconds: measure_throughput(build_method_config(*args, **settings), seconds)


def measure_stock_pipeline(per_agent: bool, seconds: float) -> float:
    config = PPOConfig().environment(PREDATOR_PREY).reporting(log_gradients=False)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=64)
    config.training(train_batch_size_per_learner=4096, num_epochs=1, minibatch_size=1024)
    if not per_agent:
        return measure_throughput(with_team_module(config, "GLC"), seconds)
    config.multi_agent(policies={"all"}, policy_mapping_fn=lambda *_, **__: "all")
    config.training(minibatch_size=3 * 1024)
    return measure_throughput(with_agent_modules(config, "GLC"), seconds)


def measure_large_dataset(seconds: float) -> float:
    """Trains on 100 copies of a built-in dataset's rows, each copy with distinct sentences."""
    dataset, rng = load_dataset("builtin:pp_v1"), np.random.default_rng(0)
    frame = pd.concat([dataset.frame] * 100, ignore_index=True)
    copy_index = (frame.index // len(dataset)).astype(str)
    texts = {}
    for column in TEXT_COLUMNS:
        frame[column] += " " + copy_index
        embeddings = np.tile(dataset.texts(column).embeddings, (100, 1))
        embeddings += rng.standard_normal(embeddings.shape, dtype=np.float32) / 1000
        texts[column] = Texts(*index_sentences(frame, column), embeddings)
    with TemporaryDirectory() as directory:
        Dataset(dataset.info, frame, texts).save(path := Path(directory, "large.parquet"))
        return measure_throughput(build_method_config("GLC", dataset=path), seconds)


def measure_step_rate(run_steps: Callable[[], float], seconds: float) -> float:
    start_time, env_steps = time.perf_counter(), 0.0
    while time.perf_counter() - start_time < seconds:
        env_steps += run_steps()
    return env_steps / (time.perf_counter() - start_time)


def measure_evaluation(env: str, episodes: int, seconds: float) -> float:
    config = build_method_config("GLC", env)
    team = config.build_catalog().build_team()

    def run_steps() -> float:
        return episodes * (evaluate(team, config.make_env, episodes)["episode_len_mean"] or 0)

    return measure_step_rate(run_steps, seconds)


def measure_single_env(name: str, seconds: float) -> float:
    env, rng = ParallelEnvView(ENVS[name]), np.random.default_rng(0)
    action_rows = rng.integers(
        env.vector_env.action_dim, size=(1000, len(env.possible_agents))
    ).tolist()
    joint_actions = [dict(zip(env.possible_agents, row, strict=True)) for row in action_rows]
    env.reset(seed=0)

    def run_steps() -> float:
        for actions in joint_actions:
            env.step(actions)
            if not env.agents:
                env.reset()
        return len(joint_actions)

    return measure_step_rate(run_steps, seconds)


def iterate_cases() -> Iterator[tuple[str, BenchmarkCase]]:
    for method in METHODS:
        yield method, make_training_case(method)
    for method in ("GLC", "LGToM"):
        yield f"{method}, USAR", make_training_case(method, "usar")
        yield f"{method}, Coin Game", make_training_case(method, "coin_game")
    yield "GLC, 10 x 10", make_training_case("GLC", PREDATOR_PREY, {"size": 10, "max_steps": 40})
    yield (
        "GLC, 20 x 20",
        make_training_case("GLC", PREDATOR_PREY, {"size": 20, "max_steps": 80}, **NO_LANGUAGE),
    )
    for num_agents in (10, 30):
        env_config = {"size": 10, "max_steps": 40, "n_predators": num_agents}
        yield (
            f"GLC, 10 x 10, {num_agents} agents",
            make_training_case("GLC", PREDATOR_PREY, env_config, **NO_LANGUAGE),
        )
    large_batch = {
        "num_envs_per_env_runner": 4096,
        "train_batch_size": 65536,
        "minibatch_size": 2048,
    }
    yield "GLC, 4,096 envs", make_training_case("GLC", **large_batch)
    yield "GLC, a dataset 100 times as large", measure_large_dataset
    yield (
        "GLC, simple_spread",
        make_training_case("GLC", "mpe2.simple_spread_v4:parallel_env", **NO_LANGUAGE),
    )
    yield "GLC, stock team module", partial(measure_stock_pipeline, False)
    yield "GLC, stock agent modules", partial(measure_stock_pipeline, True)
    for name, episodes in ((PREDATOR_PREY, 2000), ("usar", 512), ("coin_game", 100)):
        yield f"Evaluation, {name}", partial(measure_evaluation, name, episodes)
        yield f"One PettingZoo env, {name}", partial(measure_single_env, name)


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None, seconds: float = 2, rounds: int = 3
) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with temporary_ray(None):
        medians = pd.DataFrame(
            {
                name: case(seconds)
                for index, (name, case) in enumerate(iterate_cases())
                if index == 0 or any(substring in name for substring in names or [""])
            }
            for _ in track(range(rounds), "Timing", auto_refresh=False)
        ).median()
    for name, median in medians.items():
        print(f"{name:<36}{median:>9,.0f} env steps/s{median / medians.iloc[0]:>7.2f}")


if __name__ == "__main__":
    typer.run(main)
