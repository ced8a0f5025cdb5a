"""Measures concurrent collection against a slow mock server, and the I/O of a large dataset.

python benchmarks/collection.py
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langcomm_data.assemble import assemble
from langcomm_data.dataset import load_dataset
from langcomm_data.episodes import Match
from langcomm_data.llm.chat import ChatModel
from langcomm_data.llm.client import OpenAIClient
from langcomm_data.llm.collect import collect_llm
from langcomm_data.llm.response_cache import open_response_cache
from langcomm_data.players import Row
from langcomm_data.storage.texts import TEXT_COLUMNS
from langcomm_envs import NULL, make_game

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.mock_server import MockServer, make_valid_completion

LATENCY_SECONDS = 0.2
CONCURRENCY = 16
ROW_COUNT = 100_000


class RandomEmbedder:
    """Returns Gaussian noise, which is as incompressible as real embeddings."""

    name = "noise"

    def __init__(self, embedding_dim: int) -> None:
        self.embedding_dim = embedding_dim

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        shape = (len(texts), self.embedding_dim)
        return np.random.default_rng(0).standard_normal(shape, np.float32)


def make_delayed_completion(body: dict[str, Any]) -> Any:
    time.sleep(LATENCY_SECONDS)
    return make_valid_completion(body)


def measure_replies_per_second(directory: Path, concurrency: int) -> float:
    """Times the collection of `concurrency` episodes of 60 replies, with the journal on disk."""
    with (
        MockServer() as server,
        open_response_cache(directory / f"{concurrency}.parquet") as response_cache,
    ):
        server.chat_handler = make_delayed_completion
        chat_model = ChatModel("mock", OpenAIClient(server.url), response_cache)
        start_time = time.perf_counter()
        match = Match("usar", {"max_steps": 20}, concurrency)
        collect_llm(match, RandomEmbedder(8), chat_model, concurrency)
        return chat_model.request_count / (time.perf_counter() - start_time)


def measure_save(path: Path, sentence_count: int, embedding_dim: int) -> float:
    """Returns the seconds to save a dataset with `sentence_count` distinct texts per column."""
    indices = np.random.default_rng(0).permutation(ROW_COUNT) % sentence_count
    rows = [Row((0, 0, NULL, NULL), f"Message {i}.", f"Belief {i}.", 0) for i in indices]
    dataset = assemble(make_game("predator_prey"), rows, RandomEmbedder(embedding_dim), "imported")
    start_time = time.perf_counter()
    dataset.save(path)
    return time.perf_counter() - start_time


def measure_load(path: Path) -> tuple[float, float]:
    """Returns the seconds to load the keys and embeddings, and the peak RSS in MB on Linux."""
    start_time = time.perf_counter()
    dataset = load_dataset(path)
    _loaded_arrays = (
        dataset.compute_keys(make_game("predator_prey")),
        [dataset.texts(column) for column in TEXT_COLUMNS],
    )
    seconds = time.perf_counter() - start_time
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def run_in_subprocess(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        serial_rate = measure_replies_per_second(directory, 1)
        concurrent_rate = measure_replies_per_second(directory, CONCURRENCY)
        print(
            f"Replies/s: {serial_rate:.1f} serially, "
            f"{concurrent_rate:.1f} with {CONCURRENCY} concurrent episodes"
        )
        print(f"Speedup: {concurrent_rate / serial_rate:.1f}")
        path = directory / "large.parquet"
        for sentence_count, embedding_dim in ((ROW_COUNT, 384), (5000, 1536)):
            save_seconds = run_in_subprocess(measure_save, path, sentence_count, embedding_dim)
            load_seconds, peak_megabytes = run_in_subprocess(measure_load, path)
            print(
                f"{ROW_COUNT:,} rows, {sentence_count:,} distinct sentences per column, "
                f"{embedding_dim} dimensions: {path.stat().st_size / 1e6:.0f} MB, "
                f"saved in {save_seconds:.1f} s, loaded in {load_seconds:.1f} s "
                f"with a peak RSS of {peak_megabytes:.0f} MB"
            )


if __name__ == "__main__":
    main()
