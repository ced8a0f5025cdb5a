"""Sentence embedders: sentence-transformers, and any OpenAI-compatible server."""

import base64
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat

from langcomm_data import defaults
from langcomm_data.llm.client import OpenAIClient, RequestRejectedError
from langcomm_data.llm.errors import CollectionPausedError
from langcomm_data.llm.response_cache import ResponseCache, hash_request
from langcomm_envs.errors import InputError

_MAX_BATCH_SIZE = 128
_TRUNCATABLE_MODEL_FAMILY = "text-embedding-3"
"""These models are trained for truncation. Ollama truncates any model that it is asked to."""


class Embedder(Protocol):
    """Maps sentences to vectors."""

    name: str
    """The identifier that a dataset stores and that `make_embedder` accepts."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Embeds a batch of sentences.

        Args:
            texts: M sentences, none of them blank.

        Returns:
            The embeddings, [M, D].
        """
        ...


def make_embedder(
    name: str = defaults.EMBEDDER,
    make_client: Callable[[], OpenAIClient] = OpenAIClient,
    response_cache: ResponseCache | None = None,
    dimensions: int | None = None,
) -> Embedder:
    """Creates an embedder. The arguments after `name` apply only to `openai:NAME`.

    Args:
        name: `hf:NAME`, `hf:DIRECTORY`, a model directory, or `openai:NAME`.
        make_client: Creates the client for the embeddings server.
        response_cache: Stores the server's responses. Defaults to an in-memory cache.
        dimensions: The embedding dimension to request; 0 for the model's own. Defaults to 256
            for OpenAI's text-embedding-3 models, and to 0 for the others.

    Returns:
        The embedder. A local model is already loaded.
    """
    provider, _, model = name.partition(":")
    if provider == "openai" and model:
        return OpenAIEmbedder(model, make_client(), response_cache or ResponseCache(), dimensions)
    if provider == "hf" and model:
        return LocalEmbedder(model)
    if name and Path(name).expanduser().is_dir():
        return LocalEmbedder(name)
    raise InputError(
        f"Unknown embedder {name!r}. Expected hf:NAME, openai:NAME or a model directory."
    )


def check_embedder(embedder: Embedder) -> None:
    """Embeds one sentence, which raises if the model, its server or the API key is wrong."""
    embedder.embed(["This sentence tests the embedder."])


class LocalEmbedder:
    """A sentence-transformers model, loaded eagerly so that an invalid name fails early."""

    def __init__(self, model: str) -> None:
        try:
            from sentence_transformers import SentenceTransformer
            from transformers.utils.logging import disable_progress_bar
        except ImportError:
            raise InputError(
                f"The local embedder {model} requires `pip install 'rllib-langcomm[embed]'`. "
                "`--embedder openai:NAME` does not."
            ) from None

        if (directory := Path(model).expanduser()).is_dir():
            model = str(directory.resolve())
        self.name = f"hf:{model}"
        disable_progress_bar()
        try:
            self._model = SentenceTransformer(model)
        except (OSError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"Cannot load the embedder {self.name}: {reason}") from error

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        embeddings = self._model.encode(list(texts), show_progress_bar=False)
        return np.asarray(embeddings, dtype=np.float32)


class _EmbeddingItem(BaseModel):
    index: int | None = None
    embedding: list[FiniteFloat] = Field(min_length=1)


class _EmbeddingsResponse(BaseModel):
    data: list[_EmbeddingItem]


class OpenAIEmbedder:
    """Embeds through an OpenAI-compatible server, and caches each embedding.

    Keeps the dimension that the server returns: truncation is valid only for models trained for it.
    """

    def __init__(
        self,
        model: str,
        client: OpenAIClient,
        response_cache: ResponseCache,
        dimensions: int | None,
    ) -> None:
        self.name = f"openai:{model}"
        self._model, self._client, self._cache = model, client, response_cache
        if dimensions is None and _TRUNCATABLE_MODEL_FAMILY in model:
            dimensions = defaults.DIMENSIONS
        self._dimensions = dimensions
        self._is_dimensions_rejected = False
        self._batch_size: int | None = None

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if self._dimensions is None and any(map(self._is_in_version_1_journal, texts)):
            self._dimensions, self._batch_size = defaults.DIMENSIONS, None
        cached = {text: self._find_embedding(text) for text in texts}
        by_text = {text: vector for text, vector in cached.items() if vector is not None}
        uncached_texts = [text for text in cached if text not in by_text]
        while uncached_texts:
            batch = dict(zip(uncached_texts, self._fetch_batch(uncached_texts), strict=False))
            self._cache.update(
                {
                    self._make_cache_key(text): base64.b64encode(embedding.tobytes()).decode()
                    for text, embedding in batch.items()
                }
            )
            by_text |= batch
            del uncached_texts[: len(batch)]
        embeddings = [by_text[text] for text in texts]
        if len(dims := {len(embedding) for embedding in embeddings}) > 1:
            raise InputError(
                f"{self.name} returned embeddings of inconsistent dimensions: {sorted(dims)}. "
                "Pass a different --dimensions to bypass the cached embeddings."
            )
        return np.stack(embeddings)

    def _make_request(self, texts: str | Sequence[str], dimensions: int | None) -> dict[str, Any]:
        request = {"model": self._model, "input": texts}
        return request | {"dimensions": dimensions} if dimensions else request

    def _make_cache_key(self, text: str) -> str:
        request = self._make_request(text, self._dimensions)
        return hash_request(request, self._client.endpoint.server_id)

    def _is_in_version_1_journal(self, text: str) -> bool:
        """Release 0.1.0 requested 256 dimensions by default, and its runs resume with that."""
        return bool(self._cache.get(hash_request(self._make_request(text, defaults.DIMENSIONS))))

    def _find_embedding(self, text: str) -> NDArray[np.float32] | None:
        """Returns the cached embedding of `text`, unless it is corrupt or not finite."""
        request = self._make_request(text, self._dimensions)
        encoded = self._cache.find_response(request, self._client.endpoint.server_id)
        try:
            embedding = np.frombuffer(base64.b64decode(encoded), "<f4")
        except TypeError, ValueError:
            return None
        return embedding if np.isfinite(embedding).all() else None

    def _fetch_batch(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        """Embeds a prefix of `texts` in one request. Returns [] if the caller should retry."""
        # Error messages differ between servers. The first request has one text, so its rejection
        # is attributed to `dimensions`, and a later rejection to the batch size.
        batch = texts[: self._batch_size or 1]
        dimensions = None if self._is_dimensions_rejected else self._dimensions
        body = self._make_request(batch, dimensions) | {"encoding_format": "float"}
        try:
            items = self._client.post("/embeddings", body, _EmbeddingsResponse).data
        except RequestRejectedError:
            if self._batch_size is None and dimensions:
                self._is_dimensions_rejected = True
            elif len(batch) > 1:
                self._batch_size = len(batch) // 2
            else:
                raise
            return []
        self._batch_size = self._batch_size or _MAX_BATCH_SIZE
        # Gemini omits an index of 0. A server that omits every index keeps the input order.
        indices = [item.index or 0 for item in items]
        if all(item.index is None for item in items):
            indices = list(range(len(items)))
        if sorted(indices) != list(range(len(batch))):
            raise CollectionPausedError(
                f"{self._client.endpoint.display_url} did not return one embedding for each text."
            )
        return [np.array(items[position].embedding, "<f4") for position in np.argsort(indices)]
