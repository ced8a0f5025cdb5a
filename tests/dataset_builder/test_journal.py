"""Which journal entries are replayed, and which are requested again."""

import base64
from pathlib import Path

import numpy as np
import pytest

from helpers.mock_server import (
    ErrorResponse,
    MockServer,
    get_prompt,
    make_completion,
    make_valid_completion,
)
from langcomm_data.dataset import load_dataset
from langcomm_data.embedders import make_embedder
from langcomm_data.llm.response_cache import ResponseCache, hash_request


def count_invalid_rows():
    return load_dataset("out.parquet").frame["invalid"].sum()


def test_responses_are_replayed_only_for_their_server(collect, server):
    collect()
    with MockServer() as other_server:
        collect("--force", base_url=other_server.url)
    assert len(other_server.chat_requests) == 18
    assert other_server.embedding_requests == server.embedding_requests
    request_count = len(server.headers)
    equivalent_url = server.url.replace("127.0.0.1", "user:password@localhost") + "/"
    assert collect("--force", base_url=equivalent_url).status == 0
    assert len(server.headers) == request_count
    assert "127.0.0.1" not in Path("out.parquet.journal").read_text()


@pytest.mark.parametrize(
    "failure",
    [
        make_completion(""),
        make_completion("ACTION: ", "length"),
        make_completion("ACTION: ", "abort"),
        ErrorResponse(400, "Filtered", "content_filter"),
    ],
)
def test_failed_turns_are_requested_again_after_a_repair(collect, server, failure):
    server.chat_handler = lambda body: (
        failure if "Game 2." in get_prompt(body) else make_valid_completion(body)
    )
    collect()
    assert count_invalid_rows() == 9
    server.chat_handler = make_valid_completion
    server.chat_requests.clear()
    collect("--force")
    assert (count_invalid_rows(), len(server.chat_requests)) == (0, 9)


def test_empty_reply_with_a_valid_correction_is_replayed(collect, server):
    server.chat_handler = lambda body: (
        make_completion("") if len(server.chat_requests) == 1 else make_valid_completion(body)
    )
    assert collect(max_requests=10, concurrency=1).status == 3
    assert collect().status == 0
    assert len(server.chat_requests) == 18 + 1


def test_resumed_runs_finish_if_the_server_keeps_failing(collect, server):
    server.chat_handler = lambda body: make_completion("")
    statuses = [collect(max_requests=8, corrections=0, concurrency=1).status for _ in range(4)]
    assert (statuses, count_invalid_rows()) == ([3, 3, 3, 0], 18)


def test_version_1_embeddings_resume_with_that_default_dimension(server):
    response_cache = ResponseCache()
    for text, value in (("Old.", 1), ("Not finite.", np.nan)):
        key = hash_request({"model": "mock", "dimensions": 256, "input": text})
        response_cache.update({key: base64.b64encode(np.full(256, value, "<f4")).decode()})
    embedder = make_embedder("openai:mock", response_cache=response_cache)
    embeddings = embedder.embed(["Old.", "New.", "Not finite."])
    assert (embeddings.shape, embeddings[0].tolist()) == ((3, 256), [1] * 256)
    assert [body["input"] for body in server.embedding_requests] == [["New."], ["Not finite."]]
