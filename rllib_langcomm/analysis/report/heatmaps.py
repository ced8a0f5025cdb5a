"""Heatmaps of tokens by situation (LG-ToM, Figure 4), and of cross-play between seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rllib_langcomm.analysis.formatting import format_metric
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.analysis.report.plot_style import (
    FIGURE_WIDTH_INCHES,
    TASK_METRIC_TITLES,
    CaptionedFigure,
    format_label,
    use_plot_style,
)
from rllib_langcomm.analysis.report.situation_labels import find_mode_index, format_situation_key
from rllib_langcomm.inference.crossplay import CrossPlayResult
from rllib_langcomm.language.lookup import Indices

MAX_HEATMAP_SITUATIONS = 50
MAX_HEATMAP_TOKENS = 20


def compute_token_fractions(tokens: Indices, situations: Indices) -> pd.DataFrame:
    """Returns P(token | situation) for the most frequent tokens (rows) and situations (columns)."""
    top_situations = pd.Series(situations).value_counts().index[:MAX_HEATMAP_SITUATIONS]
    mask = np.isin(situations, top_situations)
    counts = pd.crosstab(tokens[mask], situations[mask])
    top_tokens = counts.sum(axis=1).nlargest(MAX_HEATMAP_TOKENS).index.sort_values()
    return (counts / counts.sum()).loc[top_tokens]


@use_plot_style
def plot_token_heatmaps(record: Interactions) -> CaptionedFigure | None:
    pairs = record.find_pairs(0)
    if not len(pairs.row):
        return None
    tokens = np.where(record.sent, record.messages.argmax(axis=2) + 1, 0)
    figure = Figure((FIGURE_WIDTH_INCHES, 6.4))
    speaker_axes, teammate_axes = figure.subplots(2)
    _plot_token_fractions(speaker_axes, record, tokens[record.present], *np.nonzero(record.present))
    speaker_axes.set_title("By the speaker's situation")

    # The lower heatmap conditions on the speaker's most frequent situation.
    speaker_situations = record.situations[pairs.row, pairs.agent]
    mode_index = find_mode_index(speaker_situations)
    mask = speaker_situations == speaker_situations[mode_index]
    rows, speakers, teammates = pairs.row[mask], pairs.agent[mask], pairs.teammate[mask]
    _plot_token_fractions(teammate_axes, record, tokens[rows, speakers], rows, teammates)
    speaker_key = format_situation_key(record, pairs.row[mode_index], pairs.agent[mode_index])
    title = f"By a teammate's situation, while the speaker's is {speaker_key}"
    teammate_axes.set_title(format_label(title, 110, 1))

    figure.colorbar(
        speaker_axes.images[0],
        ax=[speaker_axes, teammate_axes],
        label="Fraction of messages",
        aspect=40,
        pad=0.01,
    )
    caption = (
        "Each column is the distribution of tokens in one of the most frequent situations. Where "
        "the lower columns differ, the speaker's token depends on more than its own situation."
    )
    return CaptionedFigure("tokens", "Tokens by situation", caption, figure)


def _plot_token_fractions(
    axes: Axes, record: Interactions, tokens: Indices, rows: Indices, agents: Indices
) -> None:
    situations = record.situations[rows, agents]
    fractions = compute_token_fractions(tokens, situations)
    first_indices = ((situations == situation).argmax() for situation in fractions)
    situation_labels = [
        format_label(format_situation_key(record, rows[index], agents[index]), 24, 1)
        for index in first_indices
    ]
    token_labels = [f"token {token}" if token else "silence" for token in fractions.index]
    order = np.argsort(situation_labels)
    axes.imshow(
        fractions.iloc[:, order], "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none"
    )
    axes.set_xticks(range(len(order)), np.take(situation_labels, order), rotation=90, fontsize=7)
    axes.set_yticks(range(len(fractions)), token_labels)
    field_names = ", ".join(field.name for field in record.env.key_fields)
    axes.set_xlabel(format_label(field_names or "observation"))


@use_plot_style
def plot_cross_play(
    result: CrossPlayResult, metric_name: str, seeds: Sequence[int | None], num_episodes: int
) -> CaptionedFigure:
    variants = {"Raw symbols": result.raw, "Translated through language": result.translated}
    matrices = {
        title: getattr(variant, metric_name) for title, variant in variants.items() if variant
    }
    low, high = np.min(list(matrices.values())), np.max(list(matrices.values()))
    labels = [
        f"trial {trial_number}" if seed is None else f"seed {seed}"
        for trial_number, seed in enumerate(seeds, 1)
    ]
    lower_is_better = metric_name == "episode_len_mean"
    figure = Figure((FIGURE_WIDTH_INCHES, 3.3))
    for position, (title, matrix) in enumerate(matrices.items(), 1):
        axes = figure.add_subplot(
            1, len(matrices), position, title=title, xlabel="Guest", ylabel="Hosts"
        )
        intensity = ((high - matrix) if lower_is_better else (matrix - low)) / (high - low or 1)
        axes.imshow(intensity, "Blues", vmin=-0.1, vmax=1.2, aspect=0.6, interpolation="none")
        axes.set_xticks(range(len(labels)), labels)
        axes.set_yticks(range(len(labels)), labels)
        for (row, column), value in np.ndenumerate(matrix):
            color = "white" if intensity[row, column] > 0.6 else "black"
            axes.text(column, row, format_metric(value), ha="center", va="center", color=color)
    caption = (
        f"{TASK_METRIC_TITLES[metric_name]} when one agent of the column's seed joins those of the "
        f"row's, on {num_episodes:,} episodes per cell. Darker is better."
    )
    return CaptionedFigure("cross_play", "Cross-play", caption, figure)
