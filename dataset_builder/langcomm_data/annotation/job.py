"""One chat request for each situation, and the valid replies that the journal holds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from langcomm_data.annotation.prompt import build_messages, parse_descriptions
from langcomm_data.llm.completions import ChatReply
from langcomm_data.llm.replies import InvalidReplyError
from langcomm_data.llm.response_cache import ResponseCache, hash_request
from langcomm_data.storage.keys import Key, KeyScheme
from langcomm_envs.vector_env import VectorEnv


@dataclass(frozen=True)
class AnnotationRequest:
    key: Key
    situation: str
    """`key` in readable form."""
    body: dict[str, Any]
    """The body of a chat completion request."""
    cache_key: str

    @property
    def custom_id(self) -> str:
        """The request's identifier in batch files."""
        return self.cache_key[:16]


class AnnotationJob:
    """Journals each valid reply, so that a server and batch files can complete each other's job.

    A server's replies are loaded only `for_batch`. Otherwise `ChatModel` replays them, since it
    knows whether they came from the current server.
    """

    def __init__(
        self,
        env: VectorEnv,
        scheme: KeyScheme,
        keys: Sequence[Key],
        response_cache: ResponseCache,
        model: str,
        temperature: float = 0.0,
        max_tokens: int | None = None,
        for_batch: bool = False,
    ) -> None:
        self._cache = response_cache
        # A batch cannot retry, and reasoning models reject `max_tokens` and a temperature of 0.
        params = {"model": model, "temperature": temperature, "max_completion_tokens": max_tokens}
        params = {name: value for name, value in params.items() if value}
        self.requests = []
        for key in keys:
            situation = scheme.format_key(key)
            body = {**params, "messages": build_messages(env, situation)}
            cache_key = hash_request({"annotation": body})
            self.requests.append(AnnotationRequest(key, situation, body, cache_key))

        self._sentences: dict[Key, list[str]] = {}
        for request in self.requests:
            if for_batch or not self.has_server_reply(request):
                with suppress(ValidationError, InvalidReplyError):
                    reply = ChatReply.model_validate(self._cache.get(request.cache_key))
                    self._sentences[request.key] = parse_descriptions(reply)

    def has_server_reply(self, request: AnnotationRequest) -> bool:
        entry = self._cache.get(request.cache_key)
        return isinstance(entry, dict) and bool(entry.get("from_server"))

    def add_reply(
        self, request: AnnotationRequest, reply: ChatReply, from_server: bool = False
    ) -> None:
        """Journals `reply`, or raises `InvalidReplyError`."""
        self._sentences[request.key] = parse_descriptions(reply)
        entry = {**reply.model_dump(), "from_server": from_server}
        if entry != self._cache.get(request.cache_key):
            self._cache.update({request.cache_key: entry})

    def list_pending(self) -> list[AnnotationRequest]:
        return [request for request in self.requests if request.key not in self._sentences]

    def get_descriptions(self) -> dict[Key, list[str]]:
        """Returns the sentences of each situation that has a valid reply, in request order."""
        keys = (request.key for request in self.requests)
        return {key: self._sentences[key] for key in keys if key in self._sentences}
