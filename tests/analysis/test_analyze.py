import json

import numpy as np
import pytest
from pytest import approx

from helpers.checkpoints import save_random_team, save_signal_team
from helpers.describe_env import DESCRIBED_ENV
from helpers.protocols import write_untrained_checkpoint
from helpers.shifts_env import SHIFTS, make_shifts_dataset
from helpers.teams import every_method
from rllib_langcomm.analysis.study import analyze
from rllib_langcomm.inference.language_map import NO_SENTENCE, LanguageMap
from rllib_langcomm.inference.loading import load_team
from rllib_langcomm.language.space import normalize
from rllib_langcomm.language.vocabulary import compute_token_targets
from rllib_langcomm.training.evaluation import evaluate

LANGUAGE_METRICS = ("cosine", "cosine_constant", "bleu")


@pytest.fixture(scope="module")
def metric_names(tmp_path_factory):
    checkpoint = write_untrained_checkpoint(tmp_path_factory.mktemp("no_comm") / "team", "NoComm")
    return set(analyze(load_team(checkpoint), 2).metrics)


@every_method
def test_each_method_reports_all_metrics_with_none_where_inapplicable(
    method, metric_names, tmp_path
):
    trained = load_team(write_untrained_checkpoint(tmp_path / "team", method))
    metrics = analyze(trained, 20, seed=3).metrics
    json.dumps(metrics, allow_nan=False)
    assert set(metrics) == metric_names
    assert evaluate(trained.team, trained.config.make_env, 20, 3).items() <= metrics.items()
    for name in LANGUAGE_METRICS:
        assert (metrics[name] is not None) == (method in ("GLC", "LangGround", "LGToM"))
    for name in (
        "topsim",
        "cmi_action",
        "translation_accuracy",
        "facts_coverage",
        "muted_episode_len_mean",
        "roundtrip_episode_len_mean",
    ):
        assert (metrics[name] is None) == (method == "NoComm")
    assert (metrics["belief_cosine"] is not None) == (method == "LGToM")


def test_optimal_protocol_has_expected_metrics(tmp_path):
    metrics = analyze(save_signal_team(tmp_path, 0), 2000).metrics
    assert metrics["success_rate"] == metrics["translation_accuracy"] == metrics["bleu"] == 1
    assert (metrics["bits_per_step"], metrics["bits_per_episode"]) == (4, 8)
    for name in ("muted_success_rate", "shuffled_success_rate"):
        assert metrics[name] == approx(1 / 16, abs=0.02)
    assert (metrics["roundtrip_success_rate"], metrics["residual_bits"]) == (1, 0)
    assert (metrics["message_entropy"], metrics["cmi_action"]) == approx((2, 2), abs=0.02)
    assert metrics["translation_accuracy_constant"] == approx(0.25, abs=0.03)


def test_translator_encodes_sentence_as_code_with_that_meaning(tmp_path):
    translator = LanguageMap(save_signal_team(tmp_path, 0))
    codes = 2 * np.eye(4, dtype=np.float32) - 1
    sentence_ids = translator.find_sentence_indices(translator.compute_meanings(1, codes))
    embeddings = translator.dataset.texts("message").embeddings[sentence_ids]
    np.testing.assert_array_equal(translator.encode(0, embeddings), codes)
    silence = translator.compute_meanings(0, np.zeros((1, 4), dtype=np.float32))
    assert translator.find_sentence_indices(silence).tolist() == [NO_SENTENCE]


@pytest.mark.parametrize("method", ["GLC", "LGToM"])
def test_translator_encodes_all_paraphrases_of_key_as_same_code(tmp_path, method):
    trained = save_random_team(tmp_path, method, env_config={"vision": 0}, language_dim=64)
    translator = LanguageMap(trained)
    grounding, messages = translator.grounding, translator.dataset.texts("message")
    keys = grounding.lookup.key_of_row
    if method == "GLC":
        # One code per key, whose meaning minimizes the alignment loss.
        codes, expected_codes = np.eye(50), np.eye(50)[keys]
        meanings = normalize(expected_codes.T @ grounding.vectors[grounding.sentence_of_row])
    else:
        codes = np.eye(11)[:, 1:]
        targets = compute_token_targets(grounding, translator.dataset.frame, trained.team.settings)
        meanings = translator.compute_meanings(0, codes)
        expected_codes = codes[targets.argmax(axis=1)[keys]]
    translator.get_used_codes = lambda agent: (codes, meanings)
    sentence_ids = messages.index[grounding.lookup.rows]
    actual_codes = translator.encode(0, messages.embeddings[sentence_ids[sentence_ids >= 0]])
    np.testing.assert_array_equal(actual_codes, expected_codes[sentence_ids >= 0])


@pytest.mark.parametrize("dataset", [None, "missing.parquet"])
def test_zero_language_weight_falls_back_to_builtin_dataset(tmp_path, dataset):
    checkpoint = write_untrained_checkpoint(tmp_path / "team", "GLC", language_weight=0)
    metadata = json.loads((checkpoint / "team.json").read_text())
    metadata["settings"]["dataset"] = dataset and str(tmp_path / dataset)
    (checkpoint / "team.json").write_text(json.dumps(metadata))
    assert analyze(load_team(checkpoint), 50).metrics["cosine"] < 0.8


@pytest.mark.parametrize("weight", [0, 1])
def test_external_env_is_scored_only_with_its_stored_dataset(tmp_path, weight):
    settings = {"lookup": "nearest", "language_weight": weight}
    checkpoint = write_untrained_checkpoint(
        tmp_path / "team", "GLC", SHIFTS, dataset=make_shifts_dataset(), **settings
    )
    metrics = analyze(load_team(checkpoint), 10).metrics
    # The dataset is keyed by observations, and none of them recurs.
    assert metrics["reference_coverage"] == (0 if weight else None)
    assert metrics["cosine"] is None
    assert metrics["topsim"] is not None


def test_env_with_describe_is_scored_against_its_sentences_without_dataset(tmp_path):
    trained = save_random_team(tmp_path, "AEComm", DESCRIBED_ENV, {}, message_size=32)
    metrics = analyze(trained, 30).metrics
    # Each episode has four messages, with four different sentences.
    assert (metrics["translation_accuracy"], metrics["translation_accuracy_count"]) == (1, 120)
    assert metrics["translation_accuracy_constant"] == 0.25
