"""Scores messages and predicted beliefs against the dataset's sentences."""

from collections.abc import Callable
from functools import partial

import numpy as np

from langcomm_envs.keys import NULL
from rllib_langcomm.analysis.message_meanings import MessageMeanings
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.analysis.references import Hypotheses, ReferenceScorer, ScoreWithControl
from rllib_langcomm.analysis.sample_counts import compute_counted_mean, compute_counted_metric
from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.inference.language_map import find_nearest
from rllib_langcomm.language.space import normalize


def compute_message_metrics(
    record: Interactions,
    meanings: MessageMeanings,
    scorer: ReferenceScorer,
    rng: np.random.Generator,
) -> Metrics:
    """Returns the papers' metrics, over the sent messages whose true key is in the dataset."""
    keys, entries = scorer.find_keys_and_entries(record)
    is_scored = record.sent & (keys != NULL)
    meaning_indices = meanings.indices[is_scored]
    hypotheses = Hypotheses(
        meanings.vectors,
        meaning_indices,
        meanings.sentence_ids[meaning_indices],
        keys[is_scored],
        entries[is_scored],
    )
    held_out = hypotheses.select(~scorer.grounding.lookup.grounded[hypotheses.key_indices])
    metrics: Metrics = {}
    for prefix, subset in (("", hypotheses), ("held_out_", held_out)):
        metrics |= _compute_metric(f"{prefix}cosine", scorer.compute_cosine, subset)
        metrics |= _compute_metric(f"{prefix}bleu", scorer.compute_bleu, subset, rng)
    metrics |= _compute_metric("sentence_cosine", scorer.compute_sentence_cosine, hypotheses)
    return metrics | compute_counted_mean("reference_coverage", is_scored[record.sent])


def compute_belief_metrics(record: Interactions, scorer: ReferenceScorer) -> Metrics:
    """Scores each prediction against the dataset's beliefs for the teammate's next key."""
    pairs, predicted_beliefs = record.find_pairs(1), record.predicted_beliefs
    if predicted_beliefs is None:
        return {}
    keys, entries = (
        indices[pairs.teammate_row, pairs.teammate]
        for indices in scorer.find_keys_and_entries(record)
    )
    meanings = normalize(predicted_beliefs[pairs.row, pairs.agent, pairs.teammate_slot])
    sentence_ids = find_nearest(meanings, scorer.grounding.vectors)
    hypotheses = Hypotheses(meanings, np.arange(len(keys)), sentence_ids, keys, entries)
    hypotheses = hypotheses.select(keys != NULL)
    metrics = _compute_metric("belief_cosine", scorer.compute_cosine, hypotheses)
    return metrics | _compute_metric("belief_accuracy", scorer.compute_accuracy, hypotheses)


def _compute_metric(
    name: str, compute_score: Callable[..., ScoreWithControl], hypotheses: Hypotheses, *args: object
) -> Metrics:
    """Returns the metric `name`, its control and its count."""
    return compute_counted_metric(
        name, len(hypotheses), partial(compute_score, hypotheses, *args), "constant"
    )
