from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from helpers.protocols import (
    OrthogonalEmbedder,
    make_run_context,
    make_signal_env,
    make_signal_record,
)
from langcomm_data.assemble import assemble
from langcomm_data.players import Row
from rllib_langcomm.analysis.language_metrics import compute_belief_metrics, compute_message_metrics
from rllib_langcomm.analysis.message_meanings import MessageMeanings
from rllib_langcomm.analysis.references import ReferenceScorer

# No word occurs in two sentences.
SENTENCES = {
    (index,): " ".join(f"{letter}{digit}" for digit in range(5))
    for index, letter in enumerate("abcd")
}
CONTEXT = make_run_context(make_signal_env(), SENTENCES)
SYMBOL_PAIRS = np.array(list(product(range(4), repeat=2)) * 2)


def compute_metrics(context, record, sentence_ids):
    """Returns the metrics of messages whose meanings are the vectors of `sentence_ids`, [M, N]."""
    scorer = ReferenceScorer(context, "message")
    vectors = scorer.grounding.vectors
    meanings = MessageMeanings(np.array(sentence_ids), vectors, np.arange(len(vectors)))
    return compute_message_metrics(record, meanings, scorer, np.random.default_rng(0))


def compute_signal_metrics(symbols, sentence_ids, sentences=None):
    context = make_run_context(make_signal_env(), sentences) if sentences else CONTEXT
    return compute_metrics(context, make_signal_record(symbols, sentence_ids), sentence_ids)


def test_correct_messages_score_one_and_controls_match_orthogonal_sentences():
    metrics = compute_signal_metrics(SYMBOL_PAIRS, SYMBOL_PAIRS)
    controls = {"cosine": 0.5, "sentence_cosine": 0.25, "bleu": 0.25}
    for name, control in controls.items():
        assert (metrics[name], metrics[f"{name}_constant"]) == approx((1, control))
    assert (metrics["held_out_cosine"], metrics["held_out_cosine_count"]) == (None, 0)


def test_incorrect_messages_score_zero():
    metrics = compute_signal_metrics(SYMBOL_PAIRS, (SYMBOL_PAIRS + 1) % 4)
    for name in ("cosine", "sentence_cosine", "bleu"):
        assert metrics[name] == approx(0, abs=1e-6)


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(*[st.integers(0, 3)] * 2, st.integers(-1, 3), st.just(0)),
        min_size=30,
        max_size=40,
    )
)
def test_cosine_is_fraction_of_sent_messages_that_are_correct(rows):
    symbols, sentence_ids = np.split(np.array(rows), 2, axis=1)
    metrics, sent = compute_signal_metrics(symbols, sentence_ids), sentence_ids >= 0
    assert metrics["cosine"] == approx((symbols == sentence_ids)[sent].mean(), abs=1e-6)
    assert metrics["cosine_count"] == sent.sum()


def test_bleu_matches_formula_when_last_word_differs():
    sentences = {(0,): "one two three four five", (1,): "one two three four six"}
    metrics = compute_signal_metrics([[0, 0]] * 15, [[1, 1]] * 15, sentences)
    assert metrics["bleu"] == approx((4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25)


def test_held_out_metrics_use_only_ungrounded_keys():
    context = make_run_context(make_signal_env(), SENTENCES, grounded_fraction=0.5)
    grounded = context.get_grounding("message").lookup.grounded
    sentence_ids = np.where(grounded[SYMBOL_PAIRS], SYMBOL_PAIRS, grounded.argmax())
    metrics = compute_metrics(context, make_signal_record(SYMBOL_PAIRS, sentence_ids), sentence_ids)
    assert (metrics["cosine"], metrics["bleu"]) == approx((0.5, 0.5))
    assert (metrics["held_out_cosine"], metrics["held_out_bleu"]) == approx((0, 0), abs=1e-6)
    assert metrics["held_out_cosine_constant"] == approx(0.5**0.5)
    metrics = compute_metrics(context, make_signal_record(SYMBOL_PAIRS, SYMBOL_PAIRS), SYMBOL_PAIRS)
    assert metrics["held_out_cosine"] == approx(1)


@pytest.mark.parametrize("lookup", ["exact", "nearest"])
def test_keys_missing_from_dataset_reduce_coverage_and_are_not_scored(lookup):
    context = make_run_context(make_signal_env(), dict(list(SENTENCES.items())[:3]), lookup=lookup)
    sentence_ids = SYMBOL_PAIRS.clip(max=2)
    metrics = compute_metrics(context, make_signal_record(SYMBOL_PAIRS, sentence_ids), sentence_ids)
    assert (metrics["reference_coverage"], metrics["cosine"]) == approx((0.75, 1))
    assert metrics["cosine_count"] == 0.75 * SYMBOL_PAIRS.size


def test_cosine_depends_on_action():
    context = make_run_context(make_signal_env(), SENTENCES)
    rows = [Row((0,), text, None, action=index) for (index,), text in list(SENTENCES.items())[:2]]
    context.dataset = assemble(make_signal_env(), rows, OrthogonalEmbedder(), "imported")
    sentence_ids = [[1, 1]] * 15
    for action, expected_cosine in ((0, 0), (1, 1), (2, 0.5)):
        record = make_signal_record([[0, 0]] * 15, sentence_ids, actions=np.full((15, 2), action))
        metrics = compute_metrics(context, record, sentence_ids)
        assert metrics["cosine"] == approx(expected_cosine, abs=1e-6)


def test_predicted_belief_is_scored_against_teammate_next_key():
    scorer = ReferenceScorer(CONTEXT, "belief")
    symbols = np.stack([SYMBOL_PAIRS, (SYMBOL_PAIRS + 1) % 4], axis=1).reshape(-1, 2)

    def score_predictions(predicted_symbols):
        vectors = 3 * scorer.grounding.vectors[predicted_symbols][:, :, None]
        record = make_signal_record(symbols, symbols, episode_length=2, predicted_beliefs=vectors)
        return compute_belief_metrics(record, scorer)

    assert score_predictions((symbols[:, ::-1] + 1) % 4) == approx(
        {
            "belief_cosine": 1,
            "belief_cosine_constant": 0.5,
            "belief_cosine_count": 64,
            "belief_accuracy_count": 64,
            "belief_accuracy": 1,
            "belief_accuracy_constant": 0.25,
        }
    )
    assert score_predictions(symbols[:, ::-1])["belief_accuracy"] == 0
    assert score_predictions((symbols + 1) % 4)["belief_accuracy"] == 0.25
