"""`dataset annotate` through request and response files in OpenAI's Batch format."""

import json
from functools import partial
from pathlib import Path

import pytest

from helpers.mock_server import make_completion, make_valid_completion
from langcomm_data.dataset import load_dataset


@pytest.fixture
def annotate_signal(annotate):
    return partial(annotate, env="signal", env_config="{}")


@pytest.fixture
def write_requests(annotate_signal):
    """Writes the request file, and returns its lines by symbol."""

    def run():
        assert annotate_signal(write_requests="requests.jsonl").status == 0
        requests = map(json.loads, Path("requests.jsonl").read_text().splitlines())
        return {line["body"]["messages"][1]["content"].split()[-1][:-1]: line for line in requests}

    return run


def make_response(request, body=None, status_code=200):
    response = {"status_code": status_code, "body": body or make_valid_completion(request["body"])}
    return {"id": "1", "custom_id": request["custom_id"], "response": response, "error": None}


def write_responses(path, lines):
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_request_file_has_the_batch_format_and_needs_no_server(write_requests, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    requests = write_requests().values()
    assert len({request["custom_id"] for request in requests}) == 4
    for request in requests:
        assert request.keys() == {"custom_id", "method", "url", "body"}
        assert (request["method"], request["url"]) == ("POST", "/v1/chat/completions")
        assert request["body"].keys() == {"model", "messages"}
    assert not Path("out.parquet").exists()


def test_response_file_gives_the_same_dataset_as_a_server(annotate_signal, write_requests, server):
    write_responses("responses.jsonl", map(make_response, reversed(write_requests().values())))
    assert annotate_signal(read_responses="responses.jsonl").status == 0
    assert server.chat_requests == []
    assert annotate_signal(out="online.parquet").status == 0
    assert Path("out.parquet").read_bytes() == Path("online.parquet").read_bytes()


@pytest.mark.parametrize(
    ("make_line", "expected_message"),
    [
        (lambda request: [], "line 1: expected a JSON object"),
        (lambda request: make_response(request) | {"custom_id": "x"}, "line 1: no request has"),
        (lambda request: request, 'line 1, for "symbol star": it has no `response`'),
        (
            lambda request: request | {"response": None, "error": {"message": "Expired."}},
            'line 1, for "symbol star": the request failed: Expired.',
        ),
        (
            lambda request: make_response(request, {"error": {"message": "Too long"}}, 400),
            'line 1, for "symbol star": the request failed with status 400: Too long.',
        ),
        (lambda request: make_response(request, {"choices": []}), "is not a chat completion"),
        (lambda request: make_response(request, make_completion(None)), "It had no sentence"),
        (lambda request: make_response(request, make_completion("I am", "length")), "cut off"),
    ],
)
def test_faulty_line_is_named_and_a_second_file_completes_the_job(
    annotate_signal, write_requests, make_line, expected_message
):
    requests = write_requests()
    star = requests.pop("star")
    write_responses("first.jsonl", [make_line(star), *map(make_response, requests.values())])
    result = annotate_signal(read_responses="first.jsonl")
    assert result.status == 2 and not Path("out.parquet").exists()
    assert expected_message in result.err and '"symbol star"' in result.err
    assert write_requests() == {"star": star}
    write_responses("second.jsonl", [make_response(star)])
    assert annotate_signal(read_responses="second.jsonl").status == 0
    assert len(load_dataset("out.parquet")) == 12


def test_server_completes_a_partial_response_file(annotate_signal, write_requests, server):
    write_responses("responses.jsonl", [make_response(write_requests()["star"])])
    result = annotate_signal(read_responses="responses.jsonl")
    assert result.err.count("No response for") == 3 and "for 1 of 4 situations" in result.err
    assert (annotate_signal().status, len(server.chat_requests)) == (0, 3)


def test_repeated_line_is_named_and_only_a_later_file_replaces_a_reply(
    annotate_signal, write_requests, server
):
    requests = write_requests()
    replacement = make_response(requests["star"], make_completion("I hold a star."))
    write_responses("first.jsonl", [*map(make_response, requests.values()), replacement])
    result = annotate_signal(read_responses="first.jsonl")
    assert result.status == 2 and 'line 5, for "symbol star": repeats line' in result.err
    assert (annotate_signal().status, server.chat_requests) == (0, [])
    assert len(load_dataset("out.parquet")) == 12
    write_responses("second.jsonl", [replacement])
    assert annotate_signal("--force", read_responses="second.jsonl").status == 0
    assert "I hold a star." in load_dataset("out.parquet").texts("message").sentences


def test_request_file_does_not_overwrite_another_file(annotate_signal, write_requests):
    write_responses("responses.jsonl", map(make_response, write_requests().values()))
    content = Path("responses.jsonl").read_bytes()
    result = annotate_signal(write_requests="responses.jsonl")
    assert result.status == 2 and "is not a request file" in result.err
    assert Path("responses.jsonl").read_bytes() == content
