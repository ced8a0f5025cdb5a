"""Facts and translations, on samples whose correct result is known by construction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.checkpoints import save_random_team
from helpers.datasets import make_dataset
from langcomm_data.players import Row
from langcomm_envs import NULL, KeyField, make_game
from rllib_langcomm import columns as col
from rllib_langcomm.inference.calibration import MessageSample, sample_messages
from rllib_langcomm.inference.facts import measure_facts
from rllib_langcomm.inference.translator import NO_MEANING, Translator
from rllib_langcomm.methods import METHODS
from rllib_langcomm.training.evaluation import make_collector

CODES = 2 * np.eye(4, dtype=np.float32) - 1
FIELDS = [KeyField("row", range(5), ordered=True), KeyField("bomb", (1, 2), nullable=True)]
KEYS = np.array([(row, bomb) for row in range(5) for bomb in (NULL, 0, 1)])


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A Signal team with four bits and no language loss."""
    directory = tmp_path_factory.mktemp("team")
    return save_random_team(directory, "AEComm", "signal", {}, message_size=4)


def make_sample(counts, is_on_policy=True, sender=0):
    """`counts` maps a pair of code index and symbol to a number of messages."""
    code_indices, symbols = np.repeat(list(counts), list(counts.values()), axis=0).T
    obs = np.eye(5, dtype=np.float32)[symbols]
    return MessageSample(np.full(len(obs), sender), obs, CODES[code_indices], is_on_policy)


def translate(team, rows, *samples):
    return Translator(team, make_dataset(rows, "signal"), samples).translate(0, CODES)


def test_description_is_shown_only_where_it_agrees_with_the_facts(team):
    rows = [Row((0,), "First."), Row((1,), "Second."), Row((3,), "Dialogue.", action=0)]
    sample = make_sample({(0, 0): 96, (0, 1): 4, (1, 1): 50, (1, 2): 50, (2, 3): 100, (3, 0): 29})
    exact, ambiguous, undescribed, rare = translate(team, rows, sample)
    names = team.context.env.key_fields[0].values
    assert (exact.text, exact.facts.precision, exact.facts.count) == ("First.", 0.96, 100)
    assert ambiguous.text == f"symbol {names[1]} or {names[2]}"
    assert ambiguous.facts.to_dict() == {"symbol": [names[1], names[2]]}
    assert (undescribed.sentence, undescribed.text) == (None, f"symbol {names[3]}")
    assert (rare.has_meaning, rare.text) == (False, NO_MEANING)


def test_most_specific_true_sentence_is_selected_and_checked_against_the_true_key(team):
    rows = [Row((0,), "Low."), Row((1,), "Low."), Row((0,), "First.")]
    sample = make_sample({(0, 0): 50, (1, 0): 20, (1, 1): 20, (2, 2): 50})
    translator = Translator(team, make_dataset(rows, "signal"), [sample])
    first, low, *_ = translator.translate(0, CODES)
    situations = translator.compute_situations(np.eye(5)[:4], np.zeros(4, dtype=int))
    assert (first.text, *first.check_situations(situations)) == ("First.", 1, 0, 0, 0)
    assert (low.text, *low.check_situations(situations)) == ("Low.", 1, 1, 0, 0)


def test_code_that_is_independent_of_the_key_has_no_meaning(team):
    sample = make_sample({(code, symbol): 25 for code in range(4) for symbol in range(4)})
    assert {result.text for result in translate(team, [Row((0,), "A.")], sample)} == {NO_MEANING}


def test_random_play_is_used_only_for_codes_that_the_policy_rarely_sends(team):
    rows = [Row((0,), "First."), Row((1,), "Second.")]
    random_play = make_sample({(0, 3): 500, (1, 1): 40}, is_on_policy=False, sender=1)
    frequent, rare, *_ = translate(team, rows, make_sample({(0, 0): 30, (1, 1): 1}), random_play)
    assert (frequent.text, rare.text, rare.facts.count) == ("First.", "Second.", 41)


@pytest.mark.parametrize(("method", "expected"), [("GLC", {True, False}), ("LGToM", {True})])
def test_only_a_function_of_the_observation_is_sampled_in_random_play(method, expected, tmp_path):
    samples = sample_messages(save_random_team(tmp_path, method, "signal", {}))
    assert {sample.is_on_policy for sample in samples} == expected


@given(st.lists(st.integers(0, 99), min_size=len(KEYS), max_size=len(KEYS)).filter(any))
def test_facts_hold_jointly_in_95_percent_of_steps(counts):
    counts = np.array(counts)
    facts = measure_facts(FIELDS, KEYS, counts)
    assert facts.precision == pytest.approx(counts[facts.check_keys(KEYS)].sum() / counts.sum())
    assert facts.precision >= 0.95 - 1e-9


def test_uninformative_field_is_left_out():
    counts = np.isin(KEYS[:, 0], (1, 2, 3)) * 10
    facts = measure_facts(FIELDS, KEYS, counts, np.full(len(KEYS), 1 / len(KEYS)))
    assert (facts.to_dict(), facts.format_text()) == ({"row": [1, 2, 3]}, "row 1 to 3")


def test_field_that_becomes_uninformative_by_extension_is_left_out():
    counts = np.zeros(len(KEYS))
    for key, count in {
        (0, 0): 23,
        (1, 0): 23,
        (2, 0): 23,
        (3, 0): 23,
        (4, 0): 4.5,
        (0, 1): 3.5,
    }.items():
        counts[(key == KEYS).all(axis=1)] = count
    facts = measure_facts(FIELDS, KEYS, counts, np.full(len(KEYS), 1 / len(KEYS)))
    assert (facts.to_dict(), facts.precision) == ({"bomb": [1]}, 0.965)


def test_grid_patch_is_formatted_with_the_labels_of_the_text_interface():
    keys = np.array([(0, 3, 0, 3), (1, 3, 1, 3), (1, 3, NULL, NULL)])
    facts = measure_facts(make_game("predator_prey").key_fields, keys, np.array([50, 50, 1]))
    assert facts.format_text() == (
        "speaker in row A or B; speaker in column 4; prey in row A or B; prey in column 4"
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_method_with_a_channel_gets_facts_that_hold_on_other_episodes(method, tmp_path):
    translator = Translator.try_create(save_random_team(tmp_path, method, "signal", {}))
    assert (translator is None) == (method == "NoComm")
    if translator:
        collector = make_collector(
            translator.trained.team,
            translator.trained.config.make_env,
            2000,
            np.random.SeedSequence(5),
        )
        columns, _ = collector.step()
        translations = translator.translate(0, columns[col.MESSAGES][:, 0])
        situations = translator.compute_situations(
            columns[col.OBS][:, 0], np.zeros(2000, dtype=int)
        )
        pairs = zip(translations, situations[:, None], strict=True)
        assert np.mean([result.check_situations(row)[0] for result, row in pairs]) > 0.9
