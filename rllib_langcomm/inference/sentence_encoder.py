"""Encodes arbitrary English sentences as a trained team's messages."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from langcomm_data.embedders import Embedder, make_embedder
from langcomm_data.llm.client import OpenAIClient
from langcomm_data.llm.endpoint import require_configured_url
from langcomm_data.llm.response_cache import ResponseCache
from langcomm_data.storage.texts import TEXT_COLUMNS
from langcomm_envs.errors import InputError
from rllib_langcomm.inference.language_map import LanguageMap
from rllib_langcomm.language.space import Vectors


def _make_configured_client() -> OpenAIClient:
    """Requires OPENAI_BASE_URL, since an `openai:` embedder's name does not identify its server."""
    require_configured_url(None)
    return OpenAIClient()


class SentenceEncoder:
    """Caches embeddings, and loads the embedder only for a sentence that is not in the dataset."""

    def __init__(
        self,
        translator: LanguageMap,
        make_client: Callable[[], OpenAIClient] = _make_configured_client,
        response_cache: ResponseCache | None = None,
    ) -> None:
        self.translator = translator
        self._make_client, self._response_cache = make_client, response_cache
        self._embeddings = {
            sentence: embedding
            for texts in map(translator.dataset.texts, TEXT_COLUMNS)
            for sentence, embedding in zip(texts.sentences, texts.embeddings, strict=True)
        }

    def encode_sentences(self, agent_index: int, sentences: Sequence[str]) -> Vectors:
        """Returns the codes of agent `agent_index` for `sentences`, [M, message_dim]."""
        if uncached := [text for text in dict.fromkeys(sentences) if text not in self._embeddings]:
            embeddings = self._embedder.embed(uncached)
            expected_dim = self.translator.dataset.embedding_dim
            if embeddings.shape[1] != expected_dim:
                raise InputError(
                    f"{self._embedder.name} returned embeddings of dimension "
                    f"{embeddings.shape[1]}, but the team's dataset has dimension {expected_dim}."
                )
            self._embeddings.update(zip(uncached, embeddings, strict=True))
        embeddings = np.stack([self._embeddings[sentence] for sentence in sentences])
        return self.translator.encode(agent_index, embeddings)

    @cached_property
    def _embedder(self) -> Embedder:
        dataset = self.translator.dataset
        name = dataset.info.embedder
        try:
            return make_embedder(
                name, self._make_client, self._response_cache, dataset.embedding_dim
            )
        except InputError as error:
            cause = f"A sentence that is not in the dataset requires the embedder {name}."
            raise InputError(f"{cause} {error}") from error
