"""Which server receives which credentials. Requests go only to mock servers."""

import pytest

from helpers.errors import raises_input_error
from helpers.mock_server import ErrorResponse, MockServer
from langcomm_data.llm.client import OpenAIClient
from langcomm_data.llm.endpoint import Endpoint


@pytest.fixture(autouse=True)
def set_credentials(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"ambient-{name}")
    monkeypatch.setenv("CHAT_KEY", "chat-secret")
    monkeypatch.setenv("EMBEDDING_KEY", "embedding-secret")


@pytest.fixture
def other_server():
    with MockServer() as mock:
        yield mock


@pytest.mark.parametrize(
    ("base_url", "receives_key"),
    [
        (None, True),
        ("https://gateway.example/openai/v1/", True),
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com@other.example/v1", False),
        ("https://gateway.example/other/v1", False),
        ("https://gateway.example:8443/openai/v1", False),
    ],
)
def test_openai_api_key_is_only_for_openai_and_openai_base_url(monkeypatch, base_url, receives_key):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/openai/v1")
    expected_key = "ambient-API_KEY" if receives_key else ""
    assert OpenAIClient(base_url).endpoint.api_key == expected_key


def test_other_server_receives_nothing_from_the_openai_environment(
    collect, server, other_server, monkeypatch
):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: ambient-1\nauthorization: ambient-2")
    assert collect(base_url=other_server.url, embedding_base_url=server.url).status == 0
    assert "ambient" not in "".join(map(str, other_server.headers))
    assert (other_server.embedding_requests, server.chat_requests) == ([], [])
    headers = server.headers[0]
    assert (headers["X-Token"], headers["OpenAI-Organization"]) == ("ambient-1", "ambient-ORG_ID")


@pytest.mark.parametrize(
    ("embedding_api_key_env", "expected_key"),
    [(None, "none"), ("EMBEDDING_KEY", "embedding-secret")],
)
def test_each_server_receives_only_its_own_key(
    collect, server, other_server, tmp_path, embedding_api_key_env, expected_key
):
    collect(
        api_key_env="CHAT_KEY",
        embedding_base_url=other_server.url,
        embedding_api_key_env=embedding_api_key_env,
    )
    assert server.authorization_headers == {"Bearer chat-secret"}
    assert other_server.authorization_headers == {f"Bearer {expected_key}"}
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())


def test_embedder_uses_the_chat_key_on_the_chat_server(collect, other_server):
    assert collect(base_url=other_server.url, api_key_env="CHAT_KEY").status == 0
    assert other_server.embedding_requests
    assert other_server.authorization_headers == {"Bearer chat-secret"}


def test_missing_key_error_names_the_option(collect, other_server):
    other_server.embeddings_handler = lambda body: ErrorResponse(401, "Unauthorized")
    assert "Pass --api-key-env NAME" in collect(base_url=other_server.url).err
    assert "Pass --embedding-api-key-env NAME" in collect(embedding_base_url=other_server.url).err


def test_unset_variable_is_rejected_without_printing_a_possible_key():
    with raises_input_error("--api-key-env", "MISSING_KEY is unset"):
        Endpoint.resolve(None, "MISSING_KEY", "--")
    with raises_input_error("its value is unset"):
        Endpoint.resolve(None, "sk-pasted-key", "--")


def test_query_of_the_base_url_is_sent_with_every_request(collect, other_server):
    assert collect(base_url=f"{other_server.url}?api-version=1").status == 0
    assert other_server.queries == {"api-version=1"}
