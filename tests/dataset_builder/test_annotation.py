"""`dataset annotate` through a chat server or `describe`, and as the last step of `collect`."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from helpers.checkpoints import save_random_team
from helpers.datasets import COUNTDOWN_ENV, get_column
from helpers.describe_env import DESCRIBED_ENV, SENTENCES
from helpers.mock_server import MockServer, get_prompt, make_completion, make_valid_completion
from helpers.relay_env import Relay
from langcomm_data.annotation.prompt import build_messages, parse_descriptions
from langcomm_data.annotation.situations import SituationCounter
from langcomm_data.dataset import load_dataset
from langcomm_data.llm.completions import ChatReply
from langcomm_data.llm.replies import InvalidReplyError
from langcomm_data.llm.response_cache import hash_request
from langcomm_data.storage.keys import KeyScheme
from langcomm_envs import KeyField, make_game, with_language

SMALL_GRID = {"size": 3, "vision": 0}


def list_situations(env_name, env_config, seed=0):
    env = make_game(env_name, env_config, 16, seed)
    counter = SituationCounter(env, KeyScheme.from_env(env), seed)
    return [counter.scheme.format_key(key) for key in counter.list_keys()]


@pytest.fixture
def import_table(dataset_command):
    def run(text, env_config=SMALL_GRID, **options):
        Path("table.csv").write_text(text)
        options = {"out": "base.parquet", "embedder": "openai:base", "dimensions": 7} | options
        result = dataset_command(
            "import", "table.csv", env="predator_prey", env_config=json.dumps(env_config), **options
        )
        assert result.status == 0, result.err

    return run


@pytest.mark.parametrize(
    "text",
    [
        "I am A.\nI am B.\nMy name's C.",
        "1. I am A.\n2) I am B.\n\n(3) My name's C.\nAll done now.",
        'Here they are:\n- "I am A."\n* **I am B.**\n\u2022 \u201cMy name\'s C.\u201d',
        "<think>I should\nthink first.</think>\n```text\nI am A.\nI am B.\nMy name's C.\n```",
        "Sure! Here are three sentences.\nI am A.\nI am A.\nI am B.\nMy name's C.\nI am D.",
        "As requested, see below.\r\nI am A.\r\nI  am B.\r\nMy name's C.\r\nLet me know if I can.",
        '[\n  "I am A.",\n  "I am B.",\n  "My name\'s C."\n]',
    ],
)
def test_parser_removes_decoration(text):
    assert parse_descriptions(ChatReply(text=text)) == ["I am A.", "I am B.", "My name's C."]


@pytest.mark.parametrize(
    "reply",
    [
        ChatReply(text=" \n"),
        ChatReply(text="", failure="filtered"),
        ChatReply(text="<think>I am still thinking."),
        ChatReply(text="I'm sorry, but I can't help with that."),
        ChatReply(text="I am " * 200),
        ChatReply(text="I am A.\nI am", cut_off=True),
    ],
)
def test_parser_rejects_reply_without_complete_sentences(reply):
    with pytest.raises(InvalidReplyError):
        parse_descriptions(reply)


def test_prompt_is_stable_because_journals_store_its_hash():
    assert (
        hash_request({"messages": build_messages(make_game("usar"), "room 0")})[:16]
        == "4c83d49e603192c6"
    )


@pytest.mark.parametrize(
    ("env_name", "env_config", "expected_count"),
    [
        ("predator_prey", {"vision": 0}, 50),
        ("predator_prey", {}, 194),
        ("usar", {}, 225),
        ("coin_game", {}, 34),
    ],
)
def test_every_builtin_key_is_one_distinct_situation(env_name, env_config, expected_count):
    situations = list_situations(env_name, env_config)
    assert len(situations) == len(set(situations)) == expected_count


def test_situations_are_ordered_by_frequency_and_determined_by_seed():
    first, same_seed, other_seed = (list_situations("usar", {}, seed) for seed in (1, 1, 2))
    assert first == same_seed != other_seed
    assert all("no colours shown" in situation for situation in first[:5])


def test_each_sentence_is_stored_under_the_key_of_its_request(annotate, server):
    result = annotate()
    assert (result.status, len(server.chat_requests)) == (0, 18)
    assert "18/18" in result.err and "model-written (mock)" in result.out
    dataset, env = load_dataset("out.parquet"), make_game("predator_prey", SMALL_GRID)
    assert len(dataset) == 54 and dataset.description_mask.all()
    for key, row in zip(dataset.compute_keys(env)[1], dataset.frame.itertuples(), strict=True):
        assert row.message == row.belief
        assert row.message.endswith(f"{KeyScheme.from_env(env).format_key(key)}.")
    assert env.text.rules(0) in server.chat_requests[0]["messages"][0]["content"]


def test_capped_run_resumes_without_repeating_a_request(annotate, server):
    assert (annotate(max_requests=5).status, len(server.chat_requests)) == (3, 5)
    assert not Path("out.parquet").exists()
    assert annotate().status == 0
    assert len({get_prompt(body) for body in server.chat_requests}) == len(server.chat_requests)
    assert len(server.chat_requests) == 18


def test_another_server_is_asked_again(annotate, server):
    annotate_signal = partial(annotate, "--force", env="signal", env_config="{}")
    assert annotate_signal().status == annotate_signal().status == 0
    assert "Wrote 0 requests" in annotate_signal(write_requests="requests.jsonl").out
    with MockServer() as other_server:
        assert annotate_signal(base_url=other_server.url).status == 0
    assert len(server.chat_requests) == len(other_server.chat_requests) == 4


def test_max_situations_selects_the_most_frequent(annotate, server):
    assert "selects the 4 most frequent" in annotate(max_situations=4, concurrency=1).err
    expected = [f"Facts: {text}." for text in list_situations("predator_prey", SMALL_GRID)[:4]]
    assert [get_prompt(body) for body in server.chat_requests] == expected


def test_invalid_reply_is_retried_and_never_stored(annotate, server):
    def respond(body):
        prompt = get_prompt(body)
        if "symbol star" in prompt or "could not be used" not in prompt:
            return make_completion("I hold the", finish_reason="length")
        return make_valid_completion(body)

    server.chat_handler = respond
    result = annotate(env="signal", env_config="{}")
    assert (result.status, len(server.chat_requests)) == (0, 3 * 2 + 3)
    assert 'The reply for "symbol star" is invalid. It was cut off' in result.err
    frame = load_dataset("out.parquet").frame
    assert len(frame) == 9 and "star" not in get_column(frame, "symbol")


def test_no_valid_reply_writes_no_dataset(annotate, server):
    server.chat_handler = lambda body: make_completion(None)
    result = annotate(env="signal", env_config="{}")
    assert result.status == 2 and "No situation has a description" in result.err
    assert not Path("out.parquet").exists()


def test_extension_keeps_rows_and_embeddings(annotate, import_table, dataset_command, server):
    import_table("row,col,prey_row,prey_col,action,message\n0,0,,,up,Going up.\n1,1,1,1,,On it.\n")
    server.embedding_requests.clear()
    result = annotate(dataset="base.parquet", embedder=None)
    assert (result.status, len(server.chat_requests)) == (0, 17)
    assert "imported; added descriptions: model-written (mock)" in result.out
    base, merged = load_dataset("base.parquet"), load_dataset("out.parquet")
    assert merged.frame[:2].equals(base.frame) and len(merged) == 2 + 17 * 3
    assert (merged.info.source, merged.info.description_source) == ("imported", "llm")
    assert (merged.info.embedder, merged.embedding_dim) == ("openai:base", 7)
    assert np.array_equal(merged.texts("message").embeddings[:2], base.texts("message").embeddings)
    assert not any("On it." in body["input"] for body in server.embedding_requests)
    assert "2 of 18 have a sentence, 1 of 18 a description" in (
        info := dataset_command("info", "base.parquet").out
    )
    assert "Salient      1 of 9 have a sentence, 1 of 9 a description" in info
    assert "Going up.\n             (speaker in row A; speaker in column 1; prey not in" in info

    assert annotate(dataset="out.parquet", out="again.parquet", dimensions=5).status == 0
    again = load_dataset("again.parquet")
    assert (len(server.chat_requests), len(again)) == (17, len(merged))
    assert (again.info.embedder, again.embedding_dim) == ("openai:mock", 5)


def test_extension_uses_the_key_fields_of_the_dataset(annotate, import_table, server):
    header = "predator_y,predator_x,prey_in_fov,action,full_comm,crop_comm,ada_embedding"
    import_table(f'{header}\n0,0,1,1,Prey.,Prey.,"[1, 2]"\n', {"size": 3}, embedder=None)
    options = {"dataset": "base.parquet", "env_config": '{"size": 3}'}
    result = annotate(**options, embedder=None)
    assert (result.status, server.chat_requests) == (2, []) and "Pass --embedder" in result.err
    assert "Salient      9 of 9 have" in annotate(**options).out
    expected_prompt = "Facts: speaker in row A; speaker in column 1; prey in fov yes."
    assert expected_prompt in map(get_prompt, server.chat_requests)


def test_run_changes_the_order_of_situations(annotate, server, tmp_path):
    save_random_team(tmp_path / "run" / "trial", "NoComm", "usar")
    options = {"env": "usar", "env_config": "{}", "max_situations": 30, "concurrency": 1}
    assert annotate(**options, run="run").status == 0
    random_order = [f"Facts: {text}." for text in list_situations("usar", {})[:30]]
    prompts = [get_prompt(body) for body in server.chat_requests]
    assert len(prompts) == 30 and prompts != random_order
    result = annotate("--force", run="run")
    assert result.status == 2 and "was trained on usar" in result.err


def make_relay_without_text():
    return with_language(
        Relay(), key_fields=[KeyField("minute", range(4))], keys=lambda obs: obs.argmax(1)[:, None]
    )


def test_env_without_a_text_interface_gets_a_prompt_without_rules(annotate, server):
    result = annotate(env=f"{__name__}:make_relay_without_text", env_config="{}")
    assert (result.status, len(server.chat_requests)) == (0, 3)
    assert "rules" not in server.chat_requests[0]["messages"][0]["content"]
    assert "3 of 3 known a description" in result.out and "(minute 1)" in result.out


def test_describe_needs_no_model_and_is_not_labelled_model_written(annotate, server):
    result = annotate(env=DESCRIBED_ENV, env_config="{}", model=None)
    assert (result.status, server.chat_requests) == (0, [])
    assert "Source       scripted\n" in result.out and "4 of 4 known a description" in result.out
    frame = load_dataset("out.parquet").frame
    assert set(frame["message"]) == SENTENCES and frame["message"].equals(frame["description"])


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [("none", "returned None"), ("blank", "returned ' '"), ("raise", "raised KeyError")],
)
def test_faulty_describe_is_reported_with_its_situation(annotate, fault, expected_message):
    result = annotate(env=DESCRIBED_ENV, env_config=json.dumps({"fault": fault}), model=None)
    assert result.status == 2 and expected_message in result.err
    assert "agent 'walker' and observation {'observation': np.int64(2)}" in result.err


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"model": None}, "needs --model"),
        ({"model": None, "write_requests": "requests.jsonl"}, "need --model"),
        ({"env": COUNTDOWN_ENV, "env_config": "{}"}, "with_language(env, describe=function)"),
        ({"dataset": "builtin:signal"}, "was made for signal"),
        ({"run": "missing"}, "is not a directory"),
        ({"embedder": "minilm"}, "Unknown embedder"),
        ({"read_responses": "missing.jsonl"}, "Cannot read missing.jsonl"),
    ],
)
def test_invalid_option_is_rejected_before_any_request(annotate, server, options, expected_message):
    result = annotate(**options)
    assert (result.status, server.chat_requests) == (2, [])
    assert expected_message in result.err


def test_collect_announces_its_annotation_requests_and_caps_them(collect_and_annotate, server):
    options = {"env": "signal", "env_config": "{}"}
    result = collect_and_annotate(**options, max_requests=9)
    assert result.status == 3
    assert result.err.index("annotation adds 4 requests") < result.err.index("Episodes")
    assert "annotation adds 3 requests" in collect_and_annotate(**options).err
    dataset = load_dataset("out.parquet")
    assert len(server.chat_requests) == 8 + 4
    assert dataset.description_mask.tolist() == [False] * 8 + [True] * 12
    assert dataset.info.format_source() == "model-written (mock)"


def test_collect_keeps_the_dialogue_of_an_env_without_a_key(collect_and_annotate):
    result = collect_and_annotate(env=COUNTDOWN_ENV, env_config="{}", episodes=1)
    assert result.status == 0 and "has no key" in result.err
    assert len(load_dataset("out.parquet")) == 3
