"""Plots that compare the replicate groups of one env."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rllib_langcomm.analysis.report.groups import ReplicateGroup
from rllib_langcomm.analysis.report.plot_style import (
    FIGURE_WIDTH_INCHES,
    TASK_METRIC_TITLES,
    CaptionedFigure,
    format_label,
    get_series_color,
    use_plot_style,
)

_LENGTH_METRIC = "episode_len_mean"
_RETURN_METRIC = "episode_return_mean"
_MAX_CURVE_POINTS = 200
_NUM_LEGEND_COLUMNS = 3


def choose_ranking_metric(groups: Sequence[ReplicateGroup]) -> str:
    """Returns the episode length's name if success ends an episode, and otherwise the return's."""
    trial_metrics = [trial.metrics for group in groups for trial in group.trials]
    # If episodes have a fixed length, all trials have the same mean length, an integer.
    lengths = {metrics[_LENGTH_METRIC] for metrics in trial_metrics}
    has_fixed_length = len(lengths) == 1 and float(lengths.pop() or 0).is_integer()
    if has_fixed_length or trial_metrics[0]["success_rate"] is None:
        return _RETURN_METRIC
    return _LENGTH_METRIC


def interpolate_curves(group: ReplicateGroup, metric_name: str) -> pd.DataFrame:
    """Returns a column per seed that logged the metric, on common env steps.

    A value is NaN outside the trial's range of env steps.
    """
    frames = (trial.history.curve for trial in group.independent_trials)
    logged_curves = (frame[metric_name].dropna() for frame in frames if metric_name in frame)
    curves = [curve for curve in logged_curves if len(curve)]
    if not curves:
        return pd.DataFrame()
    steps = np.unique(np.concatenate([curve.index for curve in curves]))
    steps = steps[np.linspace(0, len(steps) - 1, min(_MAX_CURVE_POINTS, len(steps))).astype(int)]
    values = [np.interp(steps, curve.index, curve, np.nan, np.nan) for curve in curves]
    return pd.DataFrame(np.transpose(values), index=steps)


@use_plot_style
def plot_learning_curves(groups: Sequence[ReplicateGroup]) -> CaptionedFigure | None:
    curves_by_title = {}
    for metric_name, title in TASK_METRIC_TITLES.items():
        group_curves = [interpolate_curves(group, metric_name) for group in groups]
        if any(len(curves) > 1 for curves in group_curves):
            curves_by_title[title] = group_curves
    if not curves_by_title:
        return None
    figure = _make_figure_with_legend(groups)
    for position, (title, group_curves) in enumerate(curves_by_title.items(), 1):
        axes = figure.add_subplot(
            1, len(curves_by_title), position, title=title, xlabel="Env steps"
        )
        for group_index, curves in enumerate(group_curves):
            if curves.size:
                color = get_series_color(group_index)
                low, high = curves.min(axis=1), curves.max(axis=1)
                axes.fill_between(curves.index, low, high, color=color, alpha=0.18, linewidth=0)
                axes.plot(curves.mean(axis=1), color=color, marker="o" * (len(curves) == 1))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid()
    caption = "On training episodes. A line is the mean over seeds, and its band their range."
    return CaptionedFigure("curves", "Learning curves", caption, figure)


@use_plot_style
def plot_trade_off(groups: Sequence[ReplicateGroup], ranking_metric: str) -> CaptionedFigure | None:
    if len(groups) == 1:
        return None
    figure = _make_figure_with_legend(groups)
    bits_metric, accuracy_metric = "bits_per_step", "translation_accuracy"
    direction = "lower" if ranking_metric == _LENGTH_METRIC else "higher"
    titles = {
        ranking_metric: f"{TASK_METRIC_TITLES[ranking_metric]} ({direction} is better)",
        bits_metric: "Bits per agent and step",
        accuracy_metric: "Shown as a true sentence",
    }
    metric_pairs = [
        (bits_metric, ranking_metric),
        (accuracy_metric, ranking_metric),
        (bits_metric, accuracy_metric),
    ]
    max_bits = max(group.estimate_metric(bits_metric)[0] or 1 for group in groups)
    for axes, (x_metric, y_metric) in zip(figure.subplots(1, 3), metric_pairs, strict=True):
        axes.set(xlabel=titles[x_metric], title=titles[y_metric])
        for group_index, group in enumerate(groups):
            x, x_error = group.estimate_metric(x_metric)
            y, y_error = group.estimate_metric(y_metric)
            if x is not None and y is not None:
                color = get_series_color(group_index)
                axes.errorbar(x, y, y_error, x_error, "o", color=color, markersize=7)
        if x_metric == bits_metric:
            axes.set_xscale("symlog", linthresh=1, linscale=0.5)
            axes.set_xlim(-0.3, 3 * max(max_bits, 1))
            axes.xaxis.set_major_formatter("{x:,.0f}")
        if x_metric == accuracy_metric:
            axes.set_xlim(-0.05, 1.05)
        if y_metric == accuracy_metric:
            axes.set_ylim(-0.05, 1.05)
        axes.grid()
    caption = (
        "Bars are 95% intervals over seeds. "
        "A method that sends no message is in the first panel only."
    )
    return CaptionedFigure("trade_off", "Performance, bits and readability", caption, figure)


def _make_figure_with_legend(groups: Sequence[ReplicateGroup]) -> Figure:
    num_legend_rows = np.ceil(len(groups) / _NUM_LEGEND_COLUMNS)
    figure = Figure((FIGURE_WIDTH_INCHES, 3.1 + 0.25 * num_legend_rows))
    handles = [
        Line2D([], [], color=get_series_color(index), marker="o") for index in range(len(groups))
    ]
    labels = [format_label(group.label, 45) for group in groups]
    figure.legend(handles, labels, loc="outside lower center", ncols=_NUM_LEGEND_COLUMNS)
    return figure
