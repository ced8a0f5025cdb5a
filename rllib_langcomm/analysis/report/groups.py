"""The report's groups of replicates."""

from dataclasses import dataclass, field

from rllib_langcomm.analysis.formatting import format_mean
from rllib_langcomm.analysis.history import TrialHistory
from rllib_langcomm.analysis.replicates import Replicates, TrialDescription
from rllib_langcomm.analysis.report.message_summary import MessageSummary
from rllib_langcomm.analysis.report.plot_style import CaptionedFigure
from rllib_langcomm.analysis.statistics import (
    Metrics,
    average_repeats,
    collect_values,
    compute_confidence_half_width,
    compute_mean,
)


@dataclass(frozen=True)
class AnalyzedTrial:
    description: TrialDescription
    history: TrialHistory
    metrics: Metrics


@dataclass
class ReplicateGroup:
    message_summary: MessageSummary
    """Computed from the first trial."""
    trials: list[AnalyzedTrial] = field(default_factory=list)
    label: str = ""
    cross_play_plot: CaptionedFigure | None = None

    @property
    def method(self) -> str:
        return self.trials[0].description.method_label

    @property
    def replicates(self) -> Replicates:
        descriptions = [trial.description for trial in self.trials]
        return Replicates(self.label, descriptions, [trial.metrics for trial in self.trials])

    @property
    def independent_trials(self) -> list[AnalyzedTrial]:
        """The first trial of each seed."""
        seeds = [trial.description.seed for trial in self.trials]
        return [
            trial
            for index, (trial, seed) in enumerate(zip(self.trials, seeds, strict=True))
            if seed is None or seeds.index(seed) == index
        ]

    def get_values(self, name: str) -> list[float]:
        """Returns the metric's value for each seed that has one."""
        seeds = [trial.description.seed for trial in self.trials]
        trial_metrics = [{name: trial.metrics.get(name)} for trial in self.trials]
        return collect_values(average_repeats(seeds, trial_metrics))[name]

    def estimate_metric(self, name: str) -> tuple[float | None, float | None]:
        """Returns the mean over seeds, and the half-width of its 95% confidence interval."""
        values = self.get_values(name)
        return compute_mean(values), compute_confidence_half_width(values)

    def format_estimate(self, name: str) -> str:
        return format_mean(self.get_values(name))

    @property
    def means(self) -> Metrics:
        """Each metric's mean over seeds, or None if no trial has a value."""
        return {name: self.estimate_metric(name)[0] for name in self.trials[0].metrics}
