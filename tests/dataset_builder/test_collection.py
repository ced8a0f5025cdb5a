"""The prompts that players receive, and the contents of a collected dataset."""

import json
import threading

import pandas as pd
import pytest

from helpers.datasets import COUNTDOWN_ENV, get_column
from helpers.mock_server import get_prompt, make_completion, make_embedding, make_valid_completion
from langcomm_data.dataset import load_dataset
from langcomm_data.episodes import run_episode
from langcomm_data.llm.human import HumanPlayer
from langcomm_envs import ENVS, make_game


@pytest.mark.parametrize("env_name", ENVS)
def test_llm_collection_supports_every_builtin_env(collect, server, env_name):
    assert collect(env=env_name, env_config='{"max_steps": 2}', episodes=1).status == 0
    frame, env = pd.read_parquet("out.parquet"), make_game(env_name)
    assert len(frame) == len(server.chat_requests) == 2 * len(env.agents)
    for row in frame.itertuples():
        assert row.message == f"I choose {env.text.action_names[row.action]}."
        assert row.belief_embedding.tolist() == make_embedding(row.belief)


def test_custom_env_requires_only_a_text_interface(collect, server):
    assert collect(env=COUNTDOWN_ENV, env_config="{}", episodes=1).status == 0
    dataset, env = load_dataset("out.parquet"), make_game(COUNTDOWN_ENV)
    dataset.check_env(env)
    names, observations = dataset.compute_keys(env)
    assert (names, observations.tolist()) == ((), [[0, 0.5], [0, 0.5], [1, 0.5]])
    assert get_column(dataset.frame, "agent") == [0, 1, 1]
    assert dataset.info.results.episode_return_mean == 3
    assert "The clock shows 1." in get_prompt(server.chat_requests[-1])


def test_message_is_delivered_on_the_next_step_and_belief_is_private(collect, server):
    server.chat_handler = lambda body: make_completion(
        f"BELIEF: belief{len(server.chat_requests)}\nACTION: up\n"
        f"MESSAGE: message{len(server.chat_requests)}"
    )
    collect(env="predator_prey", episodes=2, concurrency=1, memory=0)
    prompts = [get_prompt(body) for body in server.chat_requests]
    assert "predator_0 said: message1\npredator_2 said: message3\n" in prompts[4]
    assert prompts[4].startswith("Your belief so far: belief2\n")
    assert prompts[4].count("message") == prompts[4].count("belief") == 2
    for first_step_prompt in (prompts[2], prompts[9]):
        assert "said" not in first_step_prompt and "belief" not in first_step_prompt


def test_memory_limits_prompt_history(collect, server):
    collect(env_config='{"max_steps": 5}', episodes=1, memory=2)
    messages = server.chat_requests[-1]["messages"]
    assert [message["role"] for message in messages] == [
        "system",
        *["user", "assistant"] * 2,
        "user",
    ]
    assert messages[1]["content"].startswith("Game 1. Round 3.")


def test_valid_reply_after_correction_is_recorded(collect, server):
    server.chat_handler = lambda body: (
        make_valid_completion(body)
        if "'dance' is not an action" in get_prompt(body)
        else make_completion("ACTION: dance")
    )
    collect()
    dataset = load_dataset("out.parquet")
    assert (dataset.info.chat.replies, dataset.info.chat.invalid_replies) == (36, 18)
    assert not dataset.frame["invalid"].any()


def test_exhausted_corrections_record_fallback_actions_and_warn(collect, server):
    server.chat_handler = lambda body: make_completion("BELIEF: Lost.\nMESSAGE: Hello, going up!")
    result = collect(env="predator_prey", episodes=1, corrections=1)
    assert result.status == 0
    assert "replies were invalid" in result.out and "no sentence" in result.out
    dataset = load_dataset("out.parquet")
    assert dataset.frame["invalid"].all()
    assert get_column(dataset.frame, "action") == [4] * 9
    assert dataset.texts("message").index.tolist() == [-1] * 9
    assert (len(server.chat_requests), len(server.embedding_requests)) == (18, 1)  # the check
    _, only_message = server.chat_requests[-1]["messages"]
    assert only_message["content"].count("no usable answer, so your action was stay") == 2


def test_concurrency_sets_the_number_of_requests_in_flight(collect, server):
    barrier, in_flight, in_flight_counts = threading.Barrier(3, timeout=30), [], []

    def respond_at_barrier(body):
        in_flight.append(body)
        in_flight_counts.append(len(in_flight))
        barrier.wait()
        in_flight.remove(body)
        return make_valid_completion(body)

    server.chat_handler = respond_at_barrier
    assert collect(episodes=6, concurrency=3, env_config='{"max_steps": 1}').status == 0
    assert max(in_flight_counts) == 3


def test_info_reports_source_results_and_token_usage(collect, dataset_command):
    assert "1,926 tokens" in collect().err
    summary = json.loads(dataset_command("info", "out.parquet", "--json").out)
    expected = {"rows": 18, "source": "llm", "model": "mock", "embedding_dim": 12}
    assert {name: summary[name] for name in expected} == expected
    assert (summary["results"]["episodes"], summary["results"]["episode_len_mean"]) == (2, 3)
    assert (summary["chat"]["prompt_tokens"], summary["chat"]["temperature"]) == (1800, 0)
    assert summary["invalid_reply_rate"] == 0
    assert summary["samples"]["belief"][0] in dataset_command("info", "out.parquet").out


def test_scripted_dataset_is_determined_by_seed(collect, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        collect(env="signal", player="scripted", model=None, episodes=5, out=name, seed=seed)
    first, same_seed, other_seed = ((tmp_path / name).read_bytes() for name in "abc")
    assert first == same_seed != other_seed
    dataset = load_dataset("a")
    assert dataset.info.results.success_rate == dataset.info.coverage.key_and_action == 1
    assert dataset.frame["episode"].notna().sum() == 5 * 3 * 2


def test_human_player_prompts_until_the_action_is_legal():
    env = make_game("predator_prey", {"n_predators": 1, "max_steps": 1}, seed=0)
    inputs, outputs = iter(["jump", "Left", " On my way. "]), []
    (row,) = run_episode(env, [HumanPlayer(env, lambda _: next(inputs), outputs.append)]).rows
    assert (row.action, row.message, row.belief) == (3, "On my way.", None)
    assert outputs[0] == env.text.rules(0)
    assert outputs[-1].startswith("'jump' is not an action")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"env": "user"}, "Did you mean 'usar'"),
        ({"env": "helpers.datasets:CountdownEnv", "env_config": "{}"}, "no text interface"),
        ({"env_config": "{vision: 0}"}, "--env-config is not JSON"),
        ({"env_config": "[]"}, "must be a JSON object"),
        ({"env_config": '{"max_step": 3}'}, "Did you mean 'max_steps'"),
        ({"model": None}, "needs --model"),
        ({"player": "scripted"}, "takes none"),
        ({"episodes": 0}, "--episodes"),
        ({"episodes": 10**9}, "--episodes"),
        ({"embedder": "minilm"}, "Unknown embedder 'minilm'"),
        ({"embedder": "hf:x", "embedding_api_key_env": "KEY"}, "require --embedder openai:NAME"),
        ({"base_url": "127.0.0.1/v1"}, "--base-url must be an HTTP URL"),
        ({"out": "."}, "is a directory"),
        ({"out": f"{__file__}/out.parquet"}, "Cannot write"),
    ],
)
def test_invalid_option_is_rejected_before_any_request(collect, server, options, expected_message):
    result = collect(**options)
    assert (result.status, server.chat_requests) == (2, [])
    assert expected_message in result.err


def test_existing_output_is_overwritten_only_with_force(collect, server, tmp_path):
    (tmp_path / "out.parquet").write_text("existing")
    result = collect()
    assert (result.status, server.chat_requests) == (2, [])
    assert "--force" in result.err
    assert (tmp_path / "out.parquet").read_text() == "existing"
    assert collect("--force").status == 0
    assert len(load_dataset("out.parquet")) == 18


def test_error_output_prints_markup_literally_and_escapes_control_characters(dataset_command):
    result = dataset_command("info", "[/red]\x1b[2J.parquet")
    assert result.status == 2
    assert "[/red]\\x1b[2J.parquet" in result.err and "\x1b" not in result.err
