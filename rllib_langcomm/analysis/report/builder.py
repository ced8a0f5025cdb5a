"""Analyzes every trial and builds the report's data, with one section per env configuration."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from langcomm_envs.errors import InputError
from rllib_langcomm.analysis.comparisons import Comparison, compare_groups
from rllib_langcomm.analysis.formatting import make_unique_labels
from rllib_langcomm.analysis.history import TrialHistory
from rllib_langcomm.analysis.replicates import (
    TrialDescription,
    compute_group_keys,
    make_group_labels,
)
from rllib_langcomm.analysis.report.comparison_plots import (
    choose_ranking_metric,
    plot_learning_curves,
    plot_trade_off,
)
from rllib_langcomm.analysis.report.groups import AnalyzedTrial, ReplicateGroup
from rllib_langcomm.analysis.report.heatmaps import plot_cross_play
from rllib_langcomm.analysis.report.message_summary import MessageSummary
from rllib_langcomm.analysis.report.plot_style import CaptionedFigure
from rllib_langcomm.analysis.report.sources import ReportSources
from rllib_langcomm.analysis.study import analyze, choose_analysis_episode_count
from rllib_langcomm.inference.crossplay import cross_play
from rllib_langcomm.inference.facts import MIN_SAMPLE_COUNT
from rllib_langcomm.inference.loading import load_team

MAX_CROSS_PLAY_SEEDS = 4
CROSS_PLAY_EPISODE_DIVISOR = 4
"""Divides a trial's episode count for each pair of seeds, since the pair count is quadratic."""


@dataclass
class ReportSection:
    env: str
    env_config: dict[str, Any]
    groups: dict[str, ReplicateGroup] = field(default_factory=dict)
    label: str = ""
    plots: list[CaptionedFigure] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)

    @property
    def ranking_metric(self) -> str:
        return choose_ranking_metric(list(self.groups.values()))


@dataclass(frozen=True)
class Report:
    sections: list[ReportSection]
    skipped: list[str]
    """One error message per path that is not in the report."""

    def get_figures_by_name(self) -> dict[str, Figure]:
        """Returns every matplotlib figure, keyed by a valid file stem."""
        figures: dict[str, Figure] = {}
        for section_number, section in enumerate(self.sections, 1):
            section_prefix = f"{section_number}-{_slugify_name(section.env)}"
            figures |= {f"{section_prefix}-{plot.name}": plot.figure for plot in section.plots}
            for group_number, group in enumerate(section.groups.values(), 1):
                prefix = f"{section_prefix}-{group_number}-{_slugify_name(group.method)}"
                plots = [*group.message_summary.plots, group.cross_play_plot]
                figures |= {f"{prefix}-{plot.name}": plot.figure for plot in plots if plot}
        return figures


def build_report(
    sources: ReportSources, episodes: int | None, seed: int, log_progress: Callable[[str], None]
) -> Report:
    sections: dict[str, ReportSection] = {}
    skipped, trials = list(sources.skipped), []
    for path in sources.checkpoints:
        with _skip_on_input_error(path, skipped):
            trials.append(TrialDescription.from_checkpoint(path))
    for index, (trial, key) in enumerate(zip(trials, compute_group_keys(trials), strict=True)):
        log_progress(f"Trial {index + 1} of {len(trials)}: {trial.path}")
        with _skip_on_input_error(trial.path, skipped):
            _add_trial(sections, trial, key, episodes, seed)
    if not sections:
        raise InputError("\n".join(skipped))
    labels = make_unique_labels(
        [(section.env, section.env_config) for section in sections.values()]
    )
    for section, label in zip(sections.values(), labels, strict=True):
        section.label = label
        _compare_groups(section, seed, log_progress)
    return Report(list(sections.values()), skipped)


@contextmanager
def _skip_on_input_error(path: Path, skipped: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        skipped.append(str(error) if str(path) in str(error) else f"{path}: {error}")


def _add_trial(
    sections: dict[str, ReportSection],
    trial: TrialDescription,
    group_key: str,
    num_episodes: int | None,
    seed: int,
) -> None:
    """Adds the trial's metrics to `sections`. Its interaction record is freed on return."""
    trained, history = load_team(trial.path), TrialHistory.from_checkpoint(trial.path)
    # Half of `analyze`'s default: a report has many trials, and variance between seeds dominates.
    num_episodes = num_episodes or max(
        choose_analysis_episode_count(trained) // 2, MIN_SAMPLE_COUNT
    )
    result = analyze(trained, num_episodes, seed)
    section = sections.get(trial.env_key) or ReportSection(trial.env, trial.env_config)
    if group_key not in section.groups:
        section.groups[group_key] = ReplicateGroup(MessageSummary.from_analysis(result, seed))
    section.groups[group_key].trials.append(AnalyzedTrial(trial, history, result.metrics))
    sections[trial.env_key] = section


def _compare_groups(section: ReportSection, seed: int, log_progress: Callable[[str], None]) -> None:
    """Sets each group's label and cross-play plot, and the section's comparisons and plots."""
    groups, ranking_metric = list(section.groups.values()), section.ranking_metric
    labels = make_group_labels([group.replicates.trials for group in groups])
    for group, label in zip(groups, labels, strict=True):
        group.label, trials = label, group.independent_trials[:MAX_CROSS_PLAY_SEEDS]
        if len(trials) > 1:
            log_progress(f"Cross-play: {label} on {section.label}")
            episodes_per_trial = trials[0].metrics["episodes"] or 1
            num_episodes = math.ceil(episodes_per_trial / CROSS_PLAY_EPISODE_DIVISOR)
            teams = [load_team(trial.description.path) for trial in trials]
            result = cross_play(teams, num_episodes, seed)
            group.cross_play_plot = plot_cross_play(
                result, ranking_metric, [trial.description.seed for trial in trials], num_episodes
            )
    section.comparisons = compare_groups([group.replicates for group in groups])
    plots = [plot_learning_curves(groups), plot_trade_off(groups, ranking_metric)]
    section.plots = [plot for plot in plots if plot]


def _slugify_name(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII)[:60]
