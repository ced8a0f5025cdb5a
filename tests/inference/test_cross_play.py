"""Cross-play between teams with different codes, with and without translation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.checkpoints import save_random_team
from helpers.teams import shared_and_separate_weights
from langcomm_envs import InputError
from rllib_langcomm import evaluate
from rllib_langcomm.inference.crossplay import cross_play, replace_agent, translate_between_teams
from rllib_langcomm.inference.language_map import LanguageMap


def test_cross_team_success_requires_translation(signal_teams):
    result = cross_play(signal_teams, episodes=21, seed=0)
    assert result.raw.success_rate.tolist() == [[1, 0], [0, 1]]
    assert result.translated.success_rate.tolist() == [[1, 1], [1, 1]]
    assert result.translated.episode_len_mean.tolist() == [[2, 2], [2, 2]]


@pytest.fixture(scope="module")
def translators(signal_teams):
    return [LanguageMap(team) for team in signal_teams]


@given(symbols=st.lists(st.integers(0, 4), min_size=1, max_size=9))
def test_translation_maps_to_target_code_and_preserves_silence(translators, symbols):
    messages = np.vstack([2 * np.eye(4) - 1, np.zeros(4)]).astype(np.float32)[symbols]
    assert np.array_equal(
        translate_between_teams(*translators, 0, messages), np.roll(messages, 1, axis=1)
    )


@shared_and_separate_weights
@pytest.mark.parametrize("method", ["GLC", "IC3Net", "InfoPG"])
def test_replacing_an_agent_with_itself_preserves_metrics(tmp_path, method, shared):
    trained = save_random_team(tmp_path, method, share_weights=shared)
    team, make_env = trained.team, trained.config.make_env
    assert evaluate(replace_agent(team, team, 1), make_env, 30) == evaluate(team, make_env, 30)


@pytest.mark.parametrize(("method", "has_language"), [("LGToM", True), ("IC3Net", False)])
def test_translated_matrices_require_a_language(tmp_path, method, has_language):
    teams = [save_random_team(tmp_path / str(seed), method, "signal", {}, seed) for seed in (0, 1)]
    assert (cross_play(teams, 1).translated is not None) == has_language


def test_success_matrix_is_none_if_env_reports_no_success(tmp_path):
    result = cross_play([save_random_team(tmp_path, "NoComm", "coin_game", {"max_steps": 2})], 2)
    assert result.raw.success_rate is None
    assert result.raw.episode_len_mean.tolist() == [[2]]


def test_teams_with_different_channel_settings_are_rejected(tmp_path, signal_teams):
    with pytest.raises(InputError, match="differ in `message_size`"):
        cross_play([signal_teams[0], save_random_team(tmp_path, "GLC", "signal", {})], 1)
