import numpy as np
import pytest
from pytest import approx

from helpers.checkpoints import save_random_team
from helpers.protocols import (
    make_coarse_signal_dataset,
    make_orthogonal_dataset,
    make_record,
    make_signal_env,
    make_signal_record,
    make_signal_translator,
    make_translator,
)
from langcomm_envs import make_game
from langcomm_envs.keys import NULL
from rllib_langcomm.analysis.symbols import discretize_messages
from rllib_langcomm.analysis.translated_messages import TranslatedMessages
from rllib_langcomm.analysis.translation_metrics import (
    compute_accuracy_metrics,
    compute_residual_bits,
    compute_truth_metrics,
)
from rllib_langcomm.language.descriptions import Descriptions

SYMBOLS = np.repeat([[0, 0], [1, 1], [2, 2], [3, 3]], 40, axis=0)


def compute_metrics(record, translator):
    translated = TranslatedMessages.from_record(record, translator)
    symbols = discretize_messages(record, np.random.default_rng(0))
    return (
        compute_truth_metrics(record, translated)
        | compute_accuracy_metrics(record, translated, Descriptions(translator.dataset, record.env))
        | compute_residual_bits(record, translated, symbols)
    )


@pytest.fixture(scope="module")
def translator(tmp_path_factory):
    """Tokens 0 and 1 have a sentence, token 2 has only facts, and token 3 has no meaning."""
    dataset = make_orthogonal_dataset(make_signal_env(), {(0,): "zero", (1,): "one"})
    symbols = np.concatenate([SYMBOLS[:120], SYMBOLS])
    tokens = np.concatenate([SYMBOLS[:120], np.full_like(SYMBOLS, 3)])
    return make_signal_translator(tmp_path_factory.mktemp("team"), symbols, tokens, dataset)


def test_coverage_and_precision_of_sentences_and_facts(translator):
    # (true symbol, token): true and false sentences, true and false facts, no meaning, silence.
    counts = {(0, 0): 30, (1, 1): 15, (3, 0): 5, (2, 2): 20, (0, 2): 10, (1, 3): 20, (2, -1): 50}
    rows = np.repeat(list(counts), list(counts.values()), axis=0)
    symbols, tokens = rows.T[:, :, None].repeat(2, axis=2)
    metrics = compute_metrics(make_signal_record(symbols, tokens), translator)
    expected = {
        "translation_coverage": (0.5, 200),
        "translation_precision": (0.9, 100),
        "translation_accuracy": (0.45, 200),
        "translation_accuracy_by_symbol": (0.45, 200),
        "facts_coverage": (0.8, 200),
        "facts_precision": (65 / 80, 160),
        "false_statement_rate": (0.15, 200),
        "residual_bits": (0, 200),
        "facts_exact_salient": (None, 0),
    }
    for name, value_and_count in expected.items():
        assert (metrics[name], metrics[f"{name}_count"]) == approx(value_and_count), name
    assert metrics["translation_accuracy_constant"] == approx(0.4)
    # An episode's two messages are equal, so there are 80 independent samples and not 160.
    assert metrics["facts_precision_stderr"] == approx((65 / 80 * 15 / 80 / 79) ** 0.5)


@pytest.mark.parametrize(("message_count", "expected"), [(0, None), (29, None), (30, 1)])
def test_metric_is_null_under_30_samples(translator, message_count, expected):
    tokens = np.where(np.arange(40) < message_count, 0, -1).reshape(20, 2)
    metrics = compute_metrics(make_signal_record(np.zeros_like(tokens), tokens), translator)
    for name in ("translation_precision", "translation_accuracy", "facts_coverage"):
        assert (metrics[name], metrics[f"{name}_count"]) == (expected, message_count)
    assert metrics["translation_accuracy_constant"] == expected


def test_residual_bits_condition_on_text_and_sender(tmp_path):
    # Agent 0 has two codes for each sentence, and agent 1 has one.
    tokens = np.column_stack([SYMBOLS[:, 0], SYMBOLS[:, 1] // 2])
    translator = make_signal_translator(tmp_path, SYMBOLS, tokens, make_coarse_signal_dataset())
    metrics = compute_metrics(make_signal_record(SYMBOLS, tokens), translator)
    assert (metrics["residual_bits"], metrics["translation_accuracy"]) == approx((0.5, 1))
    floats = make_signal_record(SYMBOLS, tokens, bits_per_message=128)
    assert "residual_bits" not in compute_metrics(floats, translator)


@pytest.mark.parametrize(
    ("sent_field_count", "described_field_count", "expected_coverage", "expected_exact"),
    [(2, 2, 1, 1), (2, 1, 1, 0), (1, 1, 1, 0), (1, 2, 0, 0), (2, 0, 0, 1)],
)
def test_salient_message_is_exact_only_if_its_text_gives_prey_cell(
    tmp_path, sent_field_count, described_field_count, expected_coverage, expected_exact
):
    """Codes and sentences each give the first fields of (prey_row, prey_col)."""
    env_config = {"size": 3, "vision": 1}
    env = make_game("predator_prey", env_config, 600, 0)
    obs = env.reset().obs
    keys = env.compute_keys(obs.reshape(1800, -1))
    tokens = np.unique(keys[:, 2 : 2 + sent_field_count], axis=0, return_inverse=True)[1]
    record = make_record(env, obs, np.eye(10)[tokens].reshape(600, 3, 10))
    sentences = {
        tuple(key): f"Prey at {key[2 : 2 + described_field_count]}."
        for key in np.unique(keys, axis=0)
        if described_field_count or key[2] == NULL
    }
    trained = save_random_team(tmp_path, "Proto", env_config=env_config, vocabulary_size=10)
    translator = make_translator(trained, record, make_orthogonal_dataset(env, sentences))
    metrics = compute_metrics(record, translator)
    assert metrics["facts_exact_salient"] == expected_exact
    assert metrics["facts_exact_salient_count"] == (keys[:, 2] != NULL).sum() < 1800
    assert metrics["translation_coverage_salient"] == expected_coverage
    assert metrics["translation_accuracy_salient"] == expected_coverage
    assert metrics["translation_precision_salient"] == (1 if expected_coverage else None)
    assert metrics["facts_coverage_salient"] == 1
    assert metrics["facts_precision_salient"] >= 0.95


def test_accuracy_by_field_ignores_other_fields(tmp_path):
    env = make_game("predator_prey", {"vision": 0}, 600, 0)
    obs = env.reset().obs
    keys = env.compute_keys(obs.reshape(1800, -1))
    rows, columns = keys[:, 0].reshape(600, 3), keys[:, 1].reshape(600, 3)

    def make_cell_record(sent_columns):
        return make_record(env, obs, np.eye(25)[5 * rows + sent_columns])

    trained = save_random_team(tmp_path, "Proto", env_config={"vision": 0}, vocabulary_size=25)
    dataset = make_orthogonal_dataset(env, {tuple(key): f"At {key}." for key in keys})
    translator = make_translator(trained, make_cell_record(columns), dataset)
    metrics = compute_metrics(make_cell_record((columns + 1) % 5), translator)
    assert metrics["translation_accuracy"] == metrics["translation_accuracy_by_col"] == 0
    assert metrics["translation_accuracy_by_row"] == metrics["false_statement_rate"] == 1
    best_row_fraction = np.bincount(rows.ravel()).max() / rows.size
    assert metrics["translation_accuracy_by_row_constant"] == approx(best_row_fraction)
