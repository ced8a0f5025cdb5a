"""Option groups for an OpenAI-compatible server, a chat model and an embedder."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from langcomm_data import defaults
from rllib_langcomm.cli.options import make_count_option

if TYPE_CHECKING:
    from langcomm_data.embedders import Embedder
    from langcomm_data.llm.chat import ChatModel
    from langcomm_data.llm.client import OpenAIClient
    from langcomm_data.llm.response_cache import ResponseCache

EMBEDDER_HELP = "hf:NAME or a directory for sentence-transformers, or openai:NAME."
DimensionsOption = Annotated[
    int | None,
    make_count_option(
        "The dimension to request from an openai: embedder; 0 for its own. "
        f"By default {defaults.DIMENSIONS} for text-embedding-3 models, and otherwise 0."
    ),
]


@dataclass(frozen=True)
class ServerOptions:
    """The servers of the chat model and of an `openai:` embedder."""

    base_url: Annotated[
        str | None, typer.Option(help="The URL of an OpenAI-compatible server, including /v1.")
    ] = None
    api_key_env: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The environment variable with that server's API key. By default OpenAI and "
            "OPENAI_BASE_URL receive OPENAI_API_KEY, and other servers no key.",
        ),
    ] = None
    embedding_base_url: Annotated[
        str | None, typer.Option(help="The server of an openai: embedder; by default --base-url.")
    ] = None
    embedding_api_key_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="Like --api-key-env, for the embedder.")
    ] = None
    retries: Annotated[
        int, make_count_option("Retries after a 429, a 5xx or a connection error.", maximum=100)
    ] = defaults.RETRIES
    timeout: Annotated[int, make_count_option("Timeout per request, in seconds.", 1, 86_400)] = (
        defaults.TIMEOUT
    )

    def make_client(self) -> OpenAIClient:
        from langcomm_data.llm.client import OpenAIClient

        return OpenAIClient(self.base_url, self.retries, self.timeout, self.api_key_env)

    def make_embedding_client(self, allow_default_url: bool = True) -> OpenAIClient:
        """Uses the chat server's API key only for the chat server's URL."""
        from langcomm_data.llm.client import OpenAIClient
        from langcomm_data.llm.endpoint import is_same_server, require_configured_url

        url, api_key_env = self.embedding_base_url, self.embedding_api_key_env
        if not allow_default_url:
            require_configured_url(self.base_url if url is None else url)
        if url is None and api_key_env is None:
            return self.make_client()
        if url is None:
            url = self.base_url
        elif api_key_env is None and is_same_server(url, self.base_url or ""):
            api_key_env = self.api_key_env
        return OpenAIClient(url, self.retries, self.timeout, api_key_env, "--embedding-")


@dataclass(frozen=True)
class ModelOptions:
    """A chat model and its request limits."""

    model: Annotated[str | None, typer.Option(help="The name of the chat model.")] = None
    concurrency: Annotated[
        int, make_count_option("Maximum concurrent requests.", 1, defaults.MAX_CONCURRENCY)
    ] = defaults.CONCURRENCY
    max_requests: Annotated[int | None, make_count_option("Stop after N uncached replies.")] = None
    max_tokens: Annotated[int | None, make_count_option("Maximum tokens per reply.", 1)] = None
    temperature: Annotated[float, typer.Option(min=0, max=2, help="Sampling temperature.")] = 0.0
    corrections: Annotated[
        int, make_count_option("Retries after an invalid reply.", maximum=10)
    ] = defaults.CORRECTIONS

    def __post_init__(self) -> None:
        # NaN passes the option's range check.
        if math.isnan(self.temperature):
            raise typer.BadParameter("--temperature must be a number, got nan.")

    def make_chat_model(self, server: ServerOptions, response_cache: ResponseCache) -> ChatModel:
        from langcomm_data.llm.chat import ChatModel

        assert self.model, "The command checks that --model is set."
        return ChatModel(
            self.model,
            server.make_client(),
            response_cache,
            self.temperature,
            self.max_tokens,
            self.max_requests,
        )


@dataclass(frozen=True)
class ChatOptions(ModelOptions):
    """The chat model of an llm player."""

    memory: Annotated[int, make_count_option("Previous rounds in a prompt.", maximum=1000)] = (
        defaults.MEMORY
    )


@dataclass(frozen=True)
class EmbedderOptions:
    """A sentence embedder."""

    embedder: Annotated[str, typer.Option(help=EMBEDDER_HELP)] = defaults.EMBEDDER
    dimensions: DimensionsOption = None

    def make_embedder(self, server: ServerOptions, response_cache: ResponseCache) -> Embedder:
        from langcomm_data.embedders import make_embedder

        has_server = server.embedding_base_url or server.embedding_api_key_env
        if has_server and not self.embedder.startswith("openai:"):
            raise typer.BadParameter(
                "--embedding-base-url and --embedding-api-key-env require --embedder openai:NAME."
            )
        return make_embedder(
            self.embedder, server.make_embedding_client, response_cache, self.dimensions
        )
