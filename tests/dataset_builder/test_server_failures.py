"""Each server failure results in the expected dataset, or in an error with the journal intact."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from helpers.mock_server import (
    CLOSE_CONNECTION,
    ErrorResponse,
    get_prompt,
    make_completion,
    make_valid_completion,
)
from langcomm_data.dataset import load_dataset
from langcomm_data.llm.response_cache import open_response_cache

TURN_COUNT = 18
FILTERED_PROMPT = ErrorResponse(400, "The response was filtered.", "content_filter")


@pytest.fixture
def expected_bytes(collect, server):
    """The output file's content after a run without failures."""
    collect(out="expected.parquet", concurrency=1)
    server.chat_requests.clear()
    server.embedding_requests.clear()
    return Path("expected.parquet").read_bytes()


def inject_failure(server, request_numbers, failure):
    server.chat_handler = lambda body: (
        failure if len(server.chat_requests) in request_numbers else make_valid_completion(body)
    )


def count_duplicate_requests(server):
    return len(server.chat_requests) - len({json.dumps(body) for body in server.chat_requests})


@pytest.mark.parametrize(
    "failure", [ErrorResponse(429, "Slow down"), ErrorResponse(503, "Busy"), CLOSE_CONNECTION]
)
def test_transient_failure_is_retried(collect, server, expected_bytes, failure):
    inject_failure(server, [4], failure)
    assert collect(concurrency=1).status == 0
    assert Path("out.parquet").read_bytes() == expected_bytes


@pytest.mark.parametrize(
    ("failure", "expected_message"),
    [
        (ErrorResponse(429, "Quota exceeded"), "failed after all retries (429: Quota exceeded)"),
        (ErrorResponse(500, "Oops"), "failed after all retries (500: Oops)"),
        (CLOSE_CONNECTION, "No response from http://127.0.0.1"),
        ("<html>Sign in</html>", "returned an invalid response"),
        ({"choices": []}, "returned an invalid response"),
    ],
)
def test_same_command_resumes_after_an_outage(
    collect, server, expected_bytes, failure, expected_message
):
    inject_failure(server, [6], failure)
    paused = collect(concurrency=1, retries=0)
    assert paused.status == 3
    assert expected_message in paused.err and "same command" in paused.err
    assert not Path("out.parquet").exists()
    assert collect(concurrency=1, retries=0).status == 0
    assert len(server.chat_requests) == TURN_COUNT + 1
    assert Path("out.parquet").read_bytes() == expected_bytes


def test_max_requests_limits_each_run_under_concurrency(collect, server, expected_bytes):
    runs = [(collect(max_requests=7).status, len(server.chat_requests)) for _ in range(3)]
    assert runs == [(3, 7), (3, 14), (0, TURN_COUNT)]
    assert Path("out.parquet").read_bytes() == expected_bytes


def test_additional_episodes_request_only_uncached_responses(collect, server):
    collect()
    collect("--force", episodes=3)
    embedded_texts = [text for body in server.embedding_requests for text in body["input"]]
    assert (len(server.chat_requests), count_duplicate_requests(server)) == (27, 0)
    assert len(embedded_texts) == len(set(embedded_texts))


def test_different_model_misses_the_cache(collect, server):
    collect(max_requests=5)
    collect(model="other")
    assert sum(body["model"] == "other" for body in server.chat_requests) == TURN_COUNT


def test_truncated_journal_line_repeats_one_request(collect, server, expected_bytes):
    collect(max_requests=5, concurrency=1)
    journal_path = Path("out.parquet.journal")
    journal_path.write_bytes(journal_path.read_bytes()[:-20])
    collect(max_requests=5)
    collect()
    assert (len(server.chat_requests), count_duplicate_requests(server)) == (TURN_COUNT + 1, 1)
    assert Path("out.parquet").read_bytes() == expected_bytes


@pytest.mark.parametrize(
    ("stop_signal", "expected_status", "lost_reply_count"),
    [(signal.SIGINT, 130, 0), (signal.SIGKILL, -signal.SIGKILL, 1)],
)
def test_sigint_loses_no_reply_and_sigkill_only_the_request_in_flight(
    collect, server, expected_bytes, stop_signal, expected_status, lost_reply_count
):
    in_flight, signal_handled = threading.Event(), threading.Event()

    def block_fifth_request(body):
        if len(server.chat_requests) == 5:
            in_flight.set()
            signal_handled.wait(60)
        return make_valid_completion(body)

    server.chat_handler = block_fifth_request
    arguments = (
        'dataset collect --env usar --env-config {"max_steps":3} --player llm --model mock '
        "--episodes 2 --concurrency 1 --embedder openai:mock --out out.parquet "
        f"--base-url {server.url}"
    )
    command = [Path(sys.executable).with_name("langcomm"), *arguments.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert in_flight.wait(60)
        process.send_signal(stop_signal)
        process.stderr.readline()  # the SIGINT notice, or EOF after SIGKILL
        signal_handled.set()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == expected_status
    assert collect().status == 0
    assert count_duplicate_requests(server) == lost_reply_count
    assert Path("out.parquet").read_bytes() == expected_bytes


def test_concurrent_run_with_the_same_output_is_rejected(collect, server):
    with open_response_cache(Path("out.parquet")):
        result = collect()
    assert (result.status, server.chat_requests) == (2, [])
    assert "Another run" in result.err


@pytest.mark.parametrize(
    ("failure", "expected_message"),
    [
        (ErrorResponse(401, "Incorrect API key"), "Check OPENAI_API_KEY"),
        (ErrorResponse(400, "API key not valid", in_list=True), "(400: API key not valid). Check"),
        (ErrorResponse(404, "No such model"), "does not serve the model 'mock'"),
        (ErrorResponse(400, "Context too long"), "Context too long"),
    ],
)
def test_client_error_stops_without_retry(collect, server, failure, expected_message):
    server.chat_handler = lambda body: failure
    result = collect(episodes=50, concurrency=1)
    assert (result.status, len(server.chat_requests)) == (2, 1)
    assert expected_message in result.err


def test_api_key_is_sent_to_the_server_and_absent_from_output_and_files(
    collect, server, monkeypatch, tmp_path
):
    api_key = "sk-made-up-for-this-test"
    monkeypatch.setenv("OPENAI_API_KEY", f"{api_key}\n")
    inject_failure(server, [3], ErrorResponse(401, f"Incorrect API key provided: {api_key}"))
    rejected, finished = collect(concurrency=1), collect()
    assert (rejected.status, finished.status) == (2, 0)
    assert server.authorization_headers == {f"Bearer {api_key}"}
    assert api_key not in rejected.err + rejected.out + finished.err + finished.out
    assert not any(api_key.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_rejected_temperature_is_omitted_and_recorded(collect, server):
    def respond_as_reasoning_model(body):
        if "temperature" in body:
            return ErrorResponse(400, "Unsupported value: 'temperature' does not support 0.")
        if "max_tokens" in body:
            return ErrorResponse(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        return make_valid_completion(body)

    server.chat_handler = respond_as_reasoning_model
    assert "rejected by the server" in collect(concurrency=1, max_tokens=50).out
    assert len(server.chat_requests) == TURN_COUNT + 2
    assert server.chat_requests[-1]["max_completion_tokens"] == 50
    collect("--force", max_tokens=50, max_requests=0)
    chat = load_dataset("out.parquet").info.chat
    assert (chat.temperature, chat.temperature_refused) == (None, True)


@pytest.mark.parametrize(
    ("invalid_completion", "correction"),
    [
        (make_completion(None), "It was empty."),
        (make_completion(" \n"), "It was empty."),
        ({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "filtered"),
        (FILTERED_PROMPT, "filtered"),
        (ErrorResponse(400, "Invalid prompt", "invalid_prompt"), "filtered"),
        *(
            (make_completion("ACTION: up\nMESSAGE: Unfinished", finish_reason), correction)
            for finish_reason, correction in [
                ("content_filter", "filtered"),
                ("SAFETY", "filtered"),
                ("abort", "aborted"),
                ("error", "aborted"),
                ("model_length", "cut off"),
            ]
        ),
        (
            make_completion("BELIEF: Unfinished\nACTION: up\nMESSAGE: Unfinished", "length"),
            "cut off",
        ),
    ],
)
def test_incomplete_reply_is_neither_embedded_nor_resent(
    collect, server, invalid_completion, correction
):
    server.chat_handler = lambda body: (
        make_valid_completion(body) if correction in get_prompt(body) else invalid_completion
    )
    assert collect(env="predator_prey", episodes=1).status == 0
    assert "Unfinished" not in json.dumps([server.chat_requests, server.embedding_requests])
    assert all(
        message["content"].strip() for body in server.chat_requests for message in body["messages"]
    )
    assert load_dataset("out.parquet").frame["message"].str.startswith("I choose").sum() == 9


def test_reply_without_usage_and_with_a_lone_surrogate_is_accepted(collect, server):
    server.chat_handler = lambda body: {
        "choices": [{"message": {"content": "ACTION: up\nMESSAGE: Hi \ud83d"}}]
    }
    result, dataset = collect(env="predator_prey", episodes=1), load_dataset("out.parquet")
    assert dataset.texts("message").sentences == ("Hi ?",)
    assert (dataset.info.chat.replies, dataset.info.chat.prompt_tokens) == (9, None)
    assert "not reported" in result.out and "tokens" not in result.err


def test_content_parts_are_joined_without_the_thinking(collect, server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "ACTION: down"}]}
    parts = [{"type": "text", "text": text} for text in ("ACTION: up\nMESS", "AGE: Hi")]
    server.chat_handler = lambda body: make_completion([thinking, *parts])
    assert collect(env="predator_prey", episodes=1).status == 0
    assert load_dataset("out.parquet").frame["message"].tolist() == ["Hi"] * 9


def test_filtered_message_invalidates_only_the_turns_that_receive_it(collect, server):
    def filter_first_message(body):
        if len(server.chat_requests) == 1:
            return make_completion("ACTION: up\nMESSAGE: Forbidden")
        return FILTERED_PROMPT if "Forbidden" in json.dumps(body) else make_valid_completion(body)

    server.chat_handler = filter_first_message
    assert collect(env="predator_prey", episodes=1).status == 0
    invalid = load_dataset("out.parquet").frame["invalid"].tolist()
    assert invalid == [False] * 3 + [True] * 3 + [False] * 3


def test_wrong_embedder_is_rejected_before_any_chat_request(collect, server):
    server.embeddings_handler = lambda body: ErrorResponse(404, "No such model")
    result = collect(embedder="openai:typo")
    assert (result.status, server.chat_requests) == (2, [])
    assert "does not serve the model 'typo'" in result.err
