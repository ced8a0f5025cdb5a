"""States the metrics' main findings in plain sentences, with their sampling noise."""

from dataclasses import dataclass

from rllib_langcomm.analysis.formatting import format_metric
from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.inference.facts import MIN_SAMPLE_COUNT

_RETURN, _SUCCESS, _LENGTH = "episode_return_mean", "success_rate", "episode_len_mean"
_OUTCOME_NOUNS = {_RETURN: "return", _SUCCESS: "success rate", _LENGTH: "episode length"}
_MIN_RELATIVE_CHANGE = 0.01
_MIN_SUCCESS_FOR_LENGTH = 0.9
"""Below this success rate, a shorter episode may be a failure."""
_Z_95 = 1.96
_ROUNDING_ERROR = 1e-6


@dataclass(frozen=True)
class _Change:
    """The change in a task metric under an intervention, and its 95% margin over episodes."""

    name: str
    baseline: float
    difference: float
    margin: float

    @property
    def is_significant(self) -> bool:
        min_difference = max(self.margin, _MIN_RELATIVE_CHANGE * abs(self.baseline))
        return abs(self.difference) > min_difference + _ROUNDING_ERROR

    @property
    def is_loss(self) -> bool:
        return self.is_significant and (self.difference < 0) != (self.name == _LENGTH)

    def format_baseline(self) -> str:
        return f"the {_OUTCOME_NOUNS[self.name]} of {format_metric(self.baseline)}"

    def __str__(self) -> str:
        sign = "+" * (self.difference > 0)
        return f"{sign}{format_metric(self.difference)} ± {format_metric(self.margin)}"


def state_findings(means: Metrics) -> list[str]:
    """Returns whether messages help, how often their text is true, and whether it omits anything.

    `means` has each metric's mean over trials. The sentences describe those teams, not other seeds.
    """
    if means[f"muted_{_RETURN}"] is None:
        return ["This team has no channel."]
    if not means["facts_coverage_count"]:
        return ["This team sends no message."]
    if means["episodes"] < MIN_SAMPLE_COUNT:
        too_few = (
            f"Too few episodes ({means['episodes']:.0f}, under {MIN_SAMPLE_COUNT}) to tell whether "
            "messages help, or whether the bits hide anything."
        )
        return [too_few, _state_truth(means)]
    return [
        _state_benefit(means),
        _state_truth(means),
        _state_hidden_information(means),
        "Here, ± is the 95% margin of the sampled episodes.",
    ]


def _select_changes(means: Metrics, *interventions: str) -> list[_Change]:
    """Returns the changes in the task's own objective, which a shaped return may contradict."""
    names = [_RETURN]
    if means[_SUCCESS] is not None:
        names = [_SUCCESS, _LENGTH if means[_SUCCESS] >= _MIN_SUCCESS_FOR_LENGTH else _RETURN]
    candidates = [[_compute_change(means, name, kind) for kind in interventions] for name in names]
    significant = (changes for changes in candidates if any(c.is_significant for c in changes))
    # In an env with a fixed episode length, the length cannot change.
    variable = (changes for changes in candidates[::-1] if any(c.margin for c in changes))
    return next(significant, None) or next(variable, candidates[0])


def _compute_change(means: Metrics, name: str, intervention: str) -> _Change:
    # Trials are evaluated on the same episodes, so their mean is not assumed to be less noisy.
    margin = _Z_95 * means[f"{intervention}_{name}_change_stderr"]
    return _Change(name, means[name], means[f"{intervention}_{name}"] - means[name], margin)


def _state_benefit(means: Metrics) -> str:
    muted, shuffled = _select_changes(means, "muted", "shuffled")
    if muted.is_loss and shuffled.is_loss:
        verdict = "Messages help"
    elif muted.is_loss:
        verdict = "The team needs messages, but their content does not measurably help"
    elif muted.is_significant:
        verdict = "The team does better without messages"
    elif shuffled.is_loss:
        verdict = "The team reads messages, but does not measurably gain from them"
    else:
        verdict = "Messages do not measurably help"
    return (
        f"{verdict}: {muted.format_baseline()} changes by {muted} without "
        f"them, and by {shuffled} with messages from another episode."
    )


def _state_truth(means: Metrics) -> str:
    count, coverage = means["facts_coverage_count"], means["facts_coverage"]
    if coverage is None:
        return f"Too few messages ({count:.0f}) to tell how often their translation is true."
    if means["facts_precision"] is None:
        return (
            f"Of {count:,.0f} messages, {coverage:.1%} have a reliable meaning: too few to score."
        )
    error, sentence_coverage = means["facts_precision_stderr"], means["translation_coverage"]
    margin = f" ± {_Z_95 * error:.1%}" if error else ""
    salient = ""
    if (exact_fraction := means["facts_exact_salient"]) is not None:
        salient = f" When the speaker has something in view, {exact_fraction:.1%} say exactly what."
    return (
        f"The translation is true {means['facts_precision']:.1%}{margin} of the time. "
        f"Of {count:,.0f} messages, {sentence_coverage:.1%} are shown with a sentence, "
        f"{coverage - sentence_coverage:z.1%} with facts only, and {1 - coverage:z.1%} have no "
        f"reliable meaning.{salient}"
    )


def _state_hidden_information(means: Metrics) -> str:
    (change,), bits = _select_changes(means, "roundtrip"), means["residual_bits"]
    if change.is_significant:
        verdict = "The bits hide something that the team uses"
    else:
        verdict = "The bits hide nothing that measurably matters"
    residual = "" if bits is None else f" A code has {bits:.2f} bits that its text does not show."
    return (
        f"{verdict}: {change.format_baseline()} changes by {change} when each message is replaced "
        f"by one with the same translation.{residual}"
    )
