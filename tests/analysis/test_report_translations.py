import html
import re
from dataclasses import replace

import numpy as np

from helpers.checkpoints import save_random_team, save_signal_team
from helpers.protocols import make_record, make_signal_record, make_translator, write_tune_results
from langcomm_envs import make_game
from langcomm_envs.signal.spec import SYMBOLS
from rllib_langcomm.analysis.report.dictionary import build_dictionary
from rllib_langcomm.analysis.report.replays import build_replays
from rllib_langcomm.analysis.study import AnalysisResult
from rllib_langcomm.analysis.translated_messages import TranslatedMessages


def test_player_marks_only_wrong_translations(tmp_path):
    trained = save_signal_team(tmp_path, 0)
    # The facts are measured on a protocol in which the first two symbols have each other's codes.
    symbols = np.repeat([[0, 0], [1, 1], [2, 2], [3, 3]], 30, axis=0)
    record = make_signal_record(symbols, np.array([1, 0, 2, 3])[symbols])
    translator = make_translator(trained, replace(record, messages=2 * record.messages - 1), None)
    result = AnalysisResult(trained, translator, record, symbols, None, None, {})
    episodes = build_replays(result, 0)["episodes"]
    steps = [step for episode in episodes for step in episode["frames"][0]["agentSteps"]]
    assert {step["isWrong"] for step in steps} == {True, False}
    for step in steps:
        (symbol,) = (symbol for symbol in SYMBOLS if symbol in step["observation"])
        assert step["isWrong"] == (symbol in SYMBOLS[:2]) == (symbol not in step["translation"])


def test_dictionary_shows_token_for_grid_patch_as_that_patch(tmp_path):
    trained = save_random_team(tmp_path, "LGToM", env_config={"vision": 0}, vocabulary_size=4)
    env = make_game("predator_prey", {"vision": 0}, 500, 0)
    obs = env.reset().obs
    cells = env.compute_keys(obs.reshape(1500, -1))[:, :2].reshape(500, 3, 2)
    tokens = (cells >= 2) @ [2, 1]
    record = make_record(env, obs, np.eye(4)[tokens])
    translator = make_translator(trained, record, None)
    translated = TranslatedMessages.from_record(record, translator)
    result = AnalysisResult(trained, translator, record, tokens + 1, translated, None, {})
    entry = build_dictionary(result)[0]
    assert (entry.code, entry.translation.facts.precision) == ("token 4", 1)
    assert re.search("C to E.*3 to 5", entry.translation.text)


def test_report_of_one_run_opens_with_findings_and_has_no_one_dot_plot(langcomm, tmp_path):
    save_signal_team(tmp_path / "trial/checkpoint_000000", 0)
    write_tune_results(tmp_path / "trial", [(100, 1)])
    result = langcomm("report", tmp_path / "trial", "--out", tmp_path / "a.html", "--episodes", 30)
    assert result.status == 0
    page = html.unescape((tmp_path / "a.html").read_text())
    assert page.index("Messages help:") < page.index("<table")
    assert re.findall(r'<img .* alt="(.*?)">', page) == ["Map of the messages"]
    assert "<td>facts_precision</td><td>1.000</td><td>120</td><td>Fraction" in page
