"""The plots of the results page."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from langcomm_data.storage.files import write_atomically
from table.entries import BASELINES, TASK_TITLES
from table.estimates import EntryResults

METHOD_NAMES = ("GLC", "LGToM", *BASELINES)


def plot_learning_curves(
    results_by_entry: Mapping[tuple[str, str], EntryResults], path: Path
) -> None:
    figure, lines = Figure((10, 5.5), layout="constrained"), {}
    for axes, (task, title) in zip(figure.subplots(2, 3).flat, TASK_TITLES.items(), strict=True):
        for color_index, method in enumerate(METHOD_NAMES):
            if (results := results_by_entry.get((task, method))) and results.is_complete:
                percentages, style = np.arange(5, 100, 10), {"color": f"C{color_index}"}
                (lines[method],) = axes.plot(percentages, results.curves.mean(0), **style)
                axes.fill_between(
                    percentages, *np.sort(results.curves, 0)[[0, -1]], alpha=0.15, **style
                )
        label = "Coins collected" if task == "coin" else "Steps to finish"
        axes.set(title=title, xlabel="% of the budget", ylabel=label)
        if not axes.lines:
            axes.set(xticks=[], yticks=[])
            axes.text(0.5, 0.5, "not run", ha="center", transform=axes.transAxes)
    if lines:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=5, frameon=False)
    _save_figure(figure, path)


def plot_message_sizes(results_by_bits: Sequence[tuple[int, EntryResults]], path: Path) -> None:
    figure, bits = Figure((7, 2.6), layout="constrained"), [size for size, _ in results_by_bits]
    metric_labels = {
        "episode_len_mean": "Steps to finish",
        "translation_accuracy": "Translation accuracy",
    }
    for axes, (name, label) in zip(figure.subplots(1, 2), metric_labels.items(), strict=True):
        means = [results.get_values(name).mean() for _, results in results_by_bits]
        errors = [results.compute_standard_error(name) for _, results in results_by_bits]
        axes.errorbar(bits, means, errors, marker="o")
        axes.set_xscale("log", base=2)
        axes.set_xticks(bits, list(map(str, bits)))
        axes.set(xlabel="Bits a message", ylabel=label)
    axes.set_ylim(0, 1.05)
    _save_figure(figure, path)


def _save_figure(figure: Figure, path: Path) -> None:
    figure.savefig(content := io.BytesIO(), format="png", dpi=90)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.getvalue())
