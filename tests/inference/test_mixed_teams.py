"""`langcomm play`: a trained team with one agent replaced by a script, an LLM or a human."""

import json
import re
import sys

import numpy as np
import pytest

from helpers.checkpoints import save_random_team, save_signal_team
from helpers.datasets import make_dataset
from helpers.mock_server import get_prompt, make_completion
from helpers.teams import every_method
from langcomm_data.assemble import embed_frame
from langcomm_data.dataset import load_dataset
from langcomm_data.embedders import make_embedder
from langcomm_data.players import Decision, Row
from langcomm_envs import InputError
from langcomm_envs.signal.spec import SYMBOLS
from rllib_langcomm import evaluate
from rllib_langcomm.inference.calibration import MessageSample
from rllib_langcomm.inference.language_map import LanguageMap
from rllib_langcomm.inference.mixed_teams import Teammate, evaluate_mixed_team, make_scripted_player
from rllib_langcomm.inference.sentence_encoder import SentenceEncoder

SYMBOL_PATTERN = f"({'|'.join(SYMBOLS)})"


@pytest.fixture(autouse=True)
def disable_local_embedder(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)


def compute_optimal_reply(prompt):
    """Returns the optimal action and message for a Signal prompt."""
    *received_symbols, own_symbol = re.findall(SYMBOL_PATTERN, prompt.partition("Legal actions")[0])
    return (received_symbols or [own_symbol])[0], f"I have the {own_symbol}."


def make_optimal_completion(body):
    return make_completion(
        "BELIEF: none\nACTION: {}\nMESSAGE: {}".format(*compute_optimal_reply(get_prompt(body)))
    )


def test_scripted_teammate_succeeds_with_translation_and_is_at_chance_when_muted(signal_teams):
    translated = evaluate_mixed_team(signal_teams[1], Teammate(make_scripted_player), 40)
    assert (translated["success_rate"], translated["bits_per_step"]) == (1, 4)
    muted = evaluate_mixed_team(signal_teams[1], Teammate(make_scripted_player), 400, mute=True)
    assert muted["success_rate"] == pytest.approx(1 / 16, abs=0.03)


@pytest.mark.parametrize(("env", "env_config"), [("predator_prey", {"vision": 1}), ("usar", {})])
def test_scripted_teammate_needs_no_embedder_with_builtin_dataset(tmp_path, env, env_config):
    trained = save_random_team(tmp_path, "GLC", env, env_config | {"max_steps": 10})
    assert evaluate_mixed_team(trained, Teammate(make_scripted_player), 12)["bits_per_step"] == 32


@every_method
def test_metrics_without_teammate_match_evaluate(tmp_path, method):
    trained = save_random_team(tmp_path, method, "signal", {})
    metrics = evaluate(trained.team, trained.config.make_env, 20, seed=3)
    assert evaluate_mixed_team(trained, None, 20, seed=3).items() <= metrics.items()


def test_teammate_cycles_through_agent_indices_and_acts_in_one_episode(tmp_path):
    trained, turns = save_random_team(tmp_path, "AEComm", env_config={"size": 2, "vision": 0}), {}

    class RecordingPlayer:
        def __init__(self, env, agent_index, episode_index, seed):
            self.turns = turns[episode_index] = []

        def act(self, turn):
            self.turns.append(turn)
            return Decision(turn.step % 4)

    metrics = evaluate_mixed_team(trained, Teammate(RecordingPlayer), 6, mute=True)
    assert [{turn.agent for turn in episode_turns} for episode_turns in turns.values()] == [
        {0},
        {1},
        {2},
    ] * 2
    assert len(set(map(len, turns.values()))) > 1
    assert sum(map(len, turns.values())) == round(6 * metrics["episode_len_mean"])
    assert not any(turn.inbox for episode_turns in turns.values() for turn in episode_turns)


@pytest.mark.parametrize(
    ("method", "expected_error"), [("IC3Net", "no map from sentences"), ("InfoPG", "within a")]
)
def test_team_that_cannot_receive_english_requires_mute(tmp_path, method, expected_error):
    trained = save_random_team(tmp_path, method, "signal", {})
    teammate = Teammate(lambda *args: make_scripted_player(*args))
    with pytest.raises(InputError, match=f"{method} team .*{expected_error}.*--mute"):
        evaluate_mixed_team(trained, teammate, 2)
    assert evaluate_mixed_team(trained, teammate, 2, mute=True)["episode_len_mean"] == 2


def test_scripted_teammate_succeeds_with_a_team_whose_dataset_has_other_wording(tmp_path):
    rows = [Row((index,), f"Mine is {name}") for index, name in enumerate(SYMBOLS)]
    make_dataset(rows, "signal").save(tmp_path / "dataset")
    trained = save_signal_team(tmp_path / "team", 1, dataset=str(tmp_path / "dataset"))
    assert evaluate_mixed_team(trained, Teammate(make_scripted_player), 20)["success_rate"] == 1


def test_wrong_translation_is_marked_against_the_true_key(signal_teams, monkeypatch):
    """The sample pairs each code with the next symbol, except the first symbol's."""
    codes = 2 * np.eye(4, dtype=np.float32)[[0, 2, 3, 1]].repeat(40, axis=0) - 1
    sample = MessageSample(np.zeros(160, dtype=int), np.eye(5)[:4].repeat(40, axis=0), codes)
    monkeypatch.setattr("rllib_langcomm.inference.translator.sample_messages", lambda _: [sample])
    steps = []
    evaluate_mixed_team(signal_teams[0], None, 10, show=steps.append)
    messages = re.findall(r'sending (\w+): ".*"(.*)', "".join(steps))
    assert set(messages) == {("80", ""), *((code, " [wrong]") for code in ("40", "20", "10"))}


def test_only_uncached_sentences_are_sent_to_the_dataset_embedder(tmp_path, server):
    def embed_by_symbol(body):
        vectors = [[int(name in text) for name in SYMBOLS] * 3 for text in body["input"]]
        return {"data": [{"index": i, "embedding": vector} for i, vector in enumerate(vectors)]}

    server.embeddings_handler, builtin = embed_by_symbol, load_dataset("builtin:signal")
    embed_frame(builtin.info, builtin.frame, make_embedder("openai:mock")).save(
        tmp_path / "dataset"
    )
    trained = save_signal_team(tmp_path / "team", 1, dataset=str(tmp_path / "dataset"))
    encoder, known, unknown = SentenceEncoder(LanguageMap(trained)), "I have the circle.", "A star!"
    server.embedding_requests.clear()
    for _ in range(2):
        assert encoder.encode_sentences(0, [known, unknown, unknown]).argmax(axis=1).tolist() == [
            1,
            0,
            0,
        ]
    assert [(body["input"], body["dimensions"]) for body in server.embedding_requests] == [
        ([unknown], 12)
    ]
    server.embeddings_handler = lambda body: {"data": [{"index": 0, "embedding": [1.0]}]}
    with pytest.raises(InputError, match=r"dimension 1, but .* dimension 12"):
        encoder.encode_sentences(0, ["Again!"])


def test_typed_text_is_sent_only_to_a_specified_server(langcomm, tmp_path, server, monkeypatch):
    builtin = load_dataset("builtin:signal")
    embed_frame(builtin.info, builtin.frame, make_embedder("openai:mock")).save(tmp_path / "data")
    trained = save_signal_team(tmp_path / "team", 1, dataset=str(tmp_path / "data"))
    server.embedding_requests.clear()
    # With no API key, a client for OpenAI cannot be constructed even if the check fails.
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setattr("builtins.input", lambda: SYMBOLS[0])
    with pytest.raises(InputError, match="no server was specified"):
        SentenceEncoder(LanguageMap(trained)).encode_sentences(0, ["Private."])
    rejected = langcomm("play", trained.path, teammate="human")
    assert (rejected.status, "no server was specified" in rejected.err) == (2, True)
    assert (
        langcomm("play", trained.path, teammate="human", embedding_base_url=server.url).status == 0
    )
    assert [body["input"] for body in server.embedding_requests] == [[SYMBOLS[0]]]


def test_missing_embedder_error_names_the_extra_to_install(signal_teams):
    with pytest.raises(InputError, match=r"not in the dataset.*MiniLM.*\[embed\]"):
        SentenceEncoder(LanguageMap(signal_teams[0])).encode_sentences(0, ["Guess!"])


def test_single_episode_is_rendered_with_translations(langcomm, signal_teams):
    result = langcomm("play", signal_teams[0].path, "--teammate", "scripted", "--agent", 1)
    first, second = signal_teams[0].context.env.agents
    assert result.status == 0
    assert "Episode 1, round 2" in result.out
    assert re.search(f'{first}: {SYMBOL_PATTERN}, sending .0: ".*{SYMBOL_PATTERN}."\n', result.out)
    assert f"{second} (teammate): " in result.out


@pytest.mark.parametrize(
    ("method", "suffix_pattern"),
    [
        ("AEComm", r", sending \w\w \w\w \w\w: .+"),
        ("Proto", r", sending token \d+: [^\"]+"),
        ("NoComm", ""),
    ],
)
def test_messages_are_rendered_beside_their_translation(langcomm, tmp_path, method, suffix_pattern):
    stdout = langcomm("play", save_random_team(tmp_path, method).path).out
    suffixes = re.findall(r"^predator_\d: \w+(.*)", stdout, re.MULTILINE)
    assert suffixes
    assert all(re.fullmatch(suffix_pattern, suffix) for suffix in suffixes)


def test_json_stdout_contains_only_metrics_averaged_over_trials(langcomm, signal_teams):
    run_directory = signal_teams[0].path.parent
    result = langcomm(
        "play", run_directory, "--teammate=scripted", "--episodes=3", "--watch", "--json"
    )
    metrics = json.loads(result.out)
    assert (metrics["episodes"], metrics["success_rate"], len(metrics["trials"])) == (3, 1, 2)
    assert "Episode 3, round 2" in result.err


def test_llm_teammate_resumes_from_journal_after_max_requests(
    langcomm, signal_teams, server, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.chat_handler, journal = make_optimal_completion, tmp_path / "replies"
    command = ["play", signal_teams[1].path, "--teammate=llm", "--model=mock", "--episodes=6"]
    command += [f"--base-url={server.url}", "--json", "--max-tokens=50"]
    paused = langcomm(*command, "--max-requests=5", "--journal", journal)
    assert (paused.status, paused.out, len(server.chat_requests)) == (3, "", 5)
    result = langcomm(*command, "--journal", journal)
    assert (json.loads(result.out)["success_rate"], len(server.chat_requests)) == (1, 12)
    assert "12, 0 invalid" in result.err
    assert server.chat_requests[0]["max_tokens"] == 50
    assert "sk-secret" not in journal.read_text() + paused.err + result.err
    without_journal = langcomm(*command, "--max-requests=1")
    assert (without_journal.status, "--journal FILE" in without_journal.err) == (3, True)


def test_control_characters_in_llm_messages_are_escaped(langcomm, signal_teams, server):
    server.chat_handler = lambda body: make_completion(
        f"ACTION: {SYMBOLS[0]}\nMESSAGE: \x1b[2J[b]hi"
    )
    result = langcomm("play", signal_teams[0].path, "--teammate=llm", "--model=mock", "--mute")
    assert ("[2J[b]hi" in result.out, "\x1b" in result.out) == (True, False)


def test_human_teammate_gets_only_its_observation_and_can_succeed(
    langcomm, signal_teams, monkeypatch
):
    outputs = []
    monkeypatch.setattr(
        "rllib_langcomm.cli.commands.play.PlayOptions.print_text",
        lambda _, text, end="": outputs.append(text),
    )

    def fake_input():
        prompt = next(text for text in reversed(outputs) if "Legal actions" in text)
        return compute_optimal_reply(prompt)[outputs[-1].startswith("Message")]

    monkeypatch.setattr("builtins.input", fake_input)
    result = langcomm("play", signal_teams[1].path, "--teammate=human", "--episodes=2", "--json")
    assert json.loads(result.out)["success_rate"] == 1
    assert not any("(teammate)" in text for text in outputs)


@pytest.mark.parametrize(
    ("flags", "expected_error"),
    [
        (["--teammate=llm"], "needs --model"),
        (["--agent=0"], "requires --teammate"),
        (["--teammate=scripted", "--agent=2"], "Unknown agent '2'"),
        (["--teammate=human", "--watch"], "full state"),
        (["--teammate=human"], "contains 2 trials"),
        (["--episodes=0"], "--episodes"),
    ],
)
def test_invalid_options_are_rejected(langcomm, signal_teams, flags, expected_error):
    result = langcomm("play", signal_teams[0].path.parent, *flags)
    assert (result.status, expected_error in result.err) == (2, True)
