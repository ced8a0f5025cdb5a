"""Runs every method on every env, and writes docs/results.md and its plots.

    python benchmarks/results.py --jobs 2

It takes an estimated ten hours on 2 cores. Each finished run adds a row to results.csv, and runs
that have a row are skipped, so the same command resumes after an interruption. To rerun
everything, pass an empty directory as --tables.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from table.entries import list_entries
from table.reference_teams import list_reference_entries
from table.runner import BenchmarkRunner
from table.store import ResultStore

BENCHMARKS_DIRECTORY = Path(__file__).parent


def main(
    jobs: Annotated[int, typer.Option(min=0, help="Concurrent runs; 0 only writes the page.")] = 1,
    only: Annotated[str, typer.Option(help="A regex for TASK/ENTRY, such as 'usar/GLC'.")] = "",
    tables: Annotated[
        Path, typer.Option(help="The directory of the CSV files.")
    ] = BENCHMARKS_DIRECTORY,
    docs: Annotated[
        Path, typer.Option(help="The page's output directory.")
    ] = BENCHMARKS_DIRECTORY.parent / "docs",
    storage: Annotated[Path, typer.Option(help="The runs' storage path.")] = Path(
        "~/ray_results/table"
    ),
) -> None:
    tables.mkdir(parents=True, exist_ok=True)
    results = ResultStore(tables / "results.csv", "seed")
    lr_search_results = ResultStore(tables / "rates.csv", "share")
    entries = list_reference_entries() + list_entries()
    selected_entries = [entry for entry in entries if re.search(only, f"{entry.task}/{entry.name}")]
    if not selected_entries:
        raise typer.BadParameter(f"No entry matches {only!r}.", param_hint="--only")
    try:
        if jobs:
            runner = BenchmarkRunner(results, lr_search_results, storage.expanduser())
            with ThreadPoolExecutor(jobs) as pool:
                list(pool.map(runner.run_missing_seeds, selected_entries))
    finally:
        from table.page import write_page

        write_page(results, docs)


if __name__ == "__main__":
    typer.run(main)
