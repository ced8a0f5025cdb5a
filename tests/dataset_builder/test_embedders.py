from functools import partial

import numpy as np
import pandas as pd
import pytest

from helpers.datasets import make_dataset
from helpers.mock_server import (
    DEFAULT_EMBEDDING_DIM,
    ErrorResponse,
    make_embedding,
    make_embeddings_response,
)
from langcomm_data.dataset import load_dataset
from langcomm_data.embedders import make_embedder
from langcomm_data.players import Row
from langcomm_envs import InputError

TEXTS = [f"Sentence {number}." for number in range(40)]


@pytest.fixture
def embed(dataset_command, server):
    """Runs `dataset embed` on rows in which each text occurs twice as a message and as a belief."""
    rows = [Row((0,), *pair) for pair in zip(TEXTS, reversed(TEXTS), strict=True)]
    make_dataset([*rows, Row((1,)), *rows], "signal", embedding_dim=3).save("old.parquet")
    return partial(
        dataset_command,
        "embed",
        "old.parquet",
        out="new.parquet",
        embedder="openai:text-embedding-3-small",
        base_url=server.url,
    )


def assert_embeddings_match_texts(embedding_dim):
    frame = pd.read_parquet("new.parquet").dropna(subset="message")
    assert [embedding.tolist() for embedding in frame["message_embedding"]] == [
        make_embedding(text, embedding_dim) for text in TEXTS
    ] * 2


def test_each_distinct_text_is_embedded_once_without_chat_requests(embed, server):
    assert embed().status == 0
    assert_embeddings_match_texts(256)
    assert [text for body in server.embedding_requests for text in body["input"]] == TEXTS
    assert server.chat_requests == []
    old, new = load_dataset("old.parquet"), load_dataset("new.parquet")
    assert new.frame.equals(old.frame)
    assert new.info == old.info.model_copy(update={"embedder": "openai:text-embedding-3-small"})


@pytest.mark.parametrize(
    ("dimensions", "expected_dim"),
    [(None, DEFAULT_EMBEDDING_DIM), (0, DEFAULT_EMBEDDING_DIM), (5, 5)],
)
def test_other_models_are_truncated_only_on_request(embed, dimensions, expected_dim):
    assert embed(embedder="openai:nomic-embed-text", dimensions=dimensions).status == 0
    assert_embeddings_match_texts(expected_dim)


def omit_index_0(body):
    items = make_embeddings_response(body)["data"]
    del items[-1]["index"]
    return {"data": items}


def omit_every_index(body):
    return {"data": [{"embedding": make_embedding(text, 256)} for text in body["input"]]}


def reject_dimensions(body):
    return (
        ErrorResponse(400, "No matryoshka support")
        if "dimensions" in body
        else make_embeddings_response(body)
    )


def ignore_dimensions(body):
    return make_embeddings_response({"input": body["input"]})


def reject_large_batch(body):
    return (
        ErrorResponse(400, "Batch size is invalid")
        if len(body["input"]) > 10
        else make_embeddings_response(body)
    )


def reject_dimensions_and_large_batch(body):
    return ErrorResponse(422, "No") if "dimensions" in body else reject_large_batch(body)


@pytest.mark.parametrize(
    ("handler", "expected_dim"),
    [
        (reject_dimensions, DEFAULT_EMBEDDING_DIM),
        (ignore_dimensions, DEFAULT_EMBEDDING_DIM),
        (reject_large_batch, 256),
        (omit_index_0, 256),
        (omit_every_index, 256),
        (reject_dimensions_and_large_batch, DEFAULT_EMBEDDING_DIM),
    ],
)
def test_embedder_adapts_to_server_restrictions(embed, server, handler, expected_dim):
    server.embeddings_handler = handler
    assert embed().status == 0
    assert_embeddings_match_texts(expected_dim)


def test_cached_embeddings_are_not_requested_again_after_an_outage(embed, server):
    server.embeddings_handler = lambda body: (
        ErrorResponse(503, "Down")
        if len(server.embedding_requests) > 5
        else reject_large_batch(body)
    )
    assert embed(retries=0).status == 3
    server.embeddings_handler = make_embeddings_response
    server.embedding_requests.clear()
    assert embed().status == 0
    assert [text for body in server.embedding_requests for text in body["input"]] == TEXTS[19:]
    assert_embeddings_match_texts(256)


@pytest.mark.parametrize(
    ("handler", "expected_status", "expected_message"),
    [
        (lambda body: ErrorResponse(400, "Not an embedding model"), 2, "Not an embedding model"),
        (lambda body: ErrorResponse(501, "Use --embeddings"), 2, "Use --embeddings"),
        (lambda body: {"data": [{"embedding": [float("nan")]}]}, 3, "invalid response"),
        (
            lambda body: {"data": make_embeddings_response(body)["data"][-1:]},
            3,
            "one embedding for each text",
        ),
        (
            lambda body: make_embeddings_response(body | {"dimensions": len(body["input"])}),
            2,
            "inconsistent dimensions",
        ),
    ],
)
def test_invalid_embeddings_response_writes_no_dataset(
    embed, server, tmp_path, handler, expected_status, expected_message
):
    server.embeddings_handler = handler
    result = embed()
    assert result.status == expected_status and expected_message in result.err
    assert not (tmp_path / "new.parquet").exists()


def test_default_embedder_ranks_paraphrases_and_loads_from_a_directory(tmp_path):
    texts = ["I found the prey.", "The prey is right here.", "Cut the blue wire."]
    embedder = make_embedder()
    query, paraphrase, unrelated = embeddings = embedder.embed(texts)
    assert embeddings.shape == (3, 384)
    assert query @ paraphrase > 0.6 > 0.3 > query @ unrelated

    embedder._model.save(str(tmp_path / "model"), create_model_card=False)
    np.testing.assert_allclose(
        make_embedder(str(tmp_path / "model")).embed(texts), embeddings, atol=1e-5
    )
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=r"Cannot load the embedder hf:.*empty"):
        make_embedder(f"hf:{tmp_path / 'empty'}")
