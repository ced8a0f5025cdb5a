"""The progress display of `rllib train`: live on a terminal, and periodic lines otherwise."""

import math
import time
from collections import defaultdict
from typing import Any, Self, override

from ray.tune import Callback
from ray.tune.experiment import Trial
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rllib_langcomm.analysis.formatting import HEADLINE_METRICS, format_metric, format_settings
from rllib_langcomm.tune.metrics import ENV_STEPS
from rllib_langcomm.tune.validation import ValidatedExperiment
from rllib_langcomm.utils.terminal import escape_control_characters

PLAIN_REFRESH_SECONDS, LIVE_REFRESH_SECONDS = 15, 0.25
MAX_PROGRESS_BARS = 6
HIT_RATE_WARNING_THRESHOLD = 0.5

_PROGRESS_METRICS = (ENV_STEPS, "training_iteration", "time_total_s")
"""The stop keys that increase monotonically, so that a progress bar can show them."""


class ProgressDisplay:
    """Writes lines and a transient status to stderr."""

    def __init__(self, live: bool) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self.is_live = live and self._console.is_interactive
        self._live = Live(console=self._console, auto_refresh=False, transient=True)

    def __enter__(self) -> Self:
        if self.is_live:
            self._live.start()
        self.set_status("Starting Ray")
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._live.stop()

    def set_status(self, content: RenderableType) -> None:
        """Shows `content` until the next call, if the display is live."""
        if self.is_live:
            if isinstance(content, str):
                content = Text(escape_control_characters(content))
            self._live.update(content, refresh=True)

    def print_line(self, text: str) -> None:
        self._console.print(escape_control_characters(text), soft_wrap=True)


class ProgressCallback(Callback):
    """Reports the progress of one experiment's trials to a `ProgressDisplay`."""

    def __init__(self, display: ProgressDisplay, validated: ValidatedExperiment) -> None:
        self._display = display
        self._stop = validated.stop
        self._trial_count = validated.search_space.trial_count
        self._start_time = self._last_refresh_time = time.monotonic()
        self._latest_metrics: defaultdict[Trial, dict[str, float]] = defaultdict(dict)
        self._has_warned_of_hit_rate = False
        self.has_run_trial = False

    @override
    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self.has_run_trial = True

    @override
    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        # A trial whose algorithm cannot be built fails without starting.
        self.has_run_trial = True

    @override
    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any
    ) -> None:
        # An iteration in which no episode ends reports NaN, so the previous values are kept.
        for name, label in HEADLINE_METRICS.items():
            if not math.isnan(value := result.get("env_runners", {}).get(name, math.nan)):
                self._latest_metrics[trial][label] = value
        hit_rate = result.get("learners", {}).get("default_policy", {}).get("lookup_hit_rate", 1)
        is_fully_grounded = trial.config.get("grounded_fraction", 1) >= 1
        is_hit_rate_low = is_fully_grounded and hit_rate < HIT_RATE_WARNING_THRESHOLD
        if is_hit_rate_low and not self._has_warned_of_hit_rate:
            self._has_warned_of_hit_rate = True
            self._display.print_line(
                f"The dataset has a sentence for only {hit_rate:.0%} of the steps. "
                "`lookup: nearest` uses the nearest situation's sentence for the others."
            )

    @override
    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        now, is_live = time.monotonic(), self._display.is_live
        refresh_seconds = LIVE_REFRESH_SECONDS if is_live else PLAIN_REFRESH_SECONDS
        if len(trials) == self._trial_count and all(trial.is_finished() for trial in trials):
            self._display.set_status("Evaluating")
            return
        if now - self._last_refresh_time < refresh_seconds:
            return
        self._last_refresh_time = now
        minutes, seconds = divmod(int(now - self._start_time), 60)
        header = f"{minutes}:{seconds:02}"
        running = [trial for trial in trials if trial.status == Trial.RUNNING]
        if self._trial_count > 1:
            finished_count = sum(trial.status == Trial.TERMINATED for trial in trials)
            failed_count = sum(trial.status == Trial.ERROR for trial in trials)
            header += f"  {finished_count} of {self._trial_count} trials finished"
            header += f", {len(running)} running"
            header += f", {failed_count} failed" if failed_count else ""
        elif not running:
            header += "  starting"
        if is_live:
            progress_bars = map(self._render_progress_bar, running[:MAX_PROGRESS_BARS])
            self._display.set_status(Group(Text(header), *progress_bars))
        elif self._trial_count == 1 and running:
            self._display.print_line(f"{header}  {self._format_trial_status(running[0])}")
        else:
            self._display.print_line(header)

    def _render_progress_bar(self, trial: Trial) -> RenderableType:
        fractions = [
            trial.last_result.get(name, 0) / self._stop[name]
            for name in _PROGRESS_METRICS
            if self._stop.get(name)
        ]
        total = 1 if fractions else None
        bar = ProgressBar(total=total, completed=max(fractions, default=0), width=30)
        row = Table.grid(padding=(0, 1))
        row.add_row(bar, Text(escape_control_characters(format_settings(trial.evaluated_params))))
        return Group(row, Text(self._format_trial_status(trial)))

    def _format_trial_status(self, trial: Trial) -> str:
        result = trial.last_result
        if ENV_STEPS not in result:
            return "starting"
        steps = f"{result[ENV_STEPS]:,.0f} steps"
        if "env_steps_per_second" in result:
            steps += f" ({result['env_steps_per_second']:,.0f}/s)"
        metrics = self._latest_metrics[trial].items()
        return "  ".join([steps, *(f"{label} {format_metric(value)}" for label, value in metrics)])
