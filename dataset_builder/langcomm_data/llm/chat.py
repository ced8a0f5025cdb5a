"""A chat model shared by all players of a run, with caching, usage counts and a request limit."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError

from langcomm_data.llm.client import ContentFilteredError, OpenAIClient, RequestRejectedError
from langcomm_data.llm.completions import ChatReply, CompletionResponse
from langcomm_data.llm.errors import CollectionPausedError
from langcomm_data.llm.response_cache import ResponseCache, hash_request
from langcomm_data.storage.metadata import ChatUsage
from langcomm_envs.errors import InputError

ChatMessage = dict[str, str]


class ChatModel:
    """Thread-safe. Sends no new request after the first error, or after `stop_requests`."""

    def __init__(
        self,
        model: str,
        client: OpenAIClient,
        response_cache: ResponseCache | None = None,
        temperature: float = 0.0,
        max_tokens: int | None = None,
        max_requests: int | None = None,
    ) -> None:
        self.model = model
        self.request_count = 0
        """The number of cache misses in this run, which `max_requests` limits."""
        self.usage = ChatUsage(temperature=temperature)
        self._client, self._cache = client, response_cache or ResponseCache()
        self._max_requests = max_requests
        self._requested_params: dict[str, Any] = {"model": model, "temperature": temperature}
        if max_tokens:
            self._requested_params["max_tokens"] = max_tokens
        self._use_max_completion_tokens = False
        self._repeated_failure_count = 0
        self._preflight_check: Callable[[], object] | None = None
        self._first_error: Exception | None = None
        self._lock = threading.Lock()

    def set_preflight_check(self, check: Callable[[], object]) -> None:
        """Calls `check` before the next uncached request, which is not sent if `check` raises."""
        self._preflight_check = check

    def get_cached_reply(self, messages: Sequence[ChatMessage]) -> ChatReply | None:
        """Sends no request and counts no usage."""
        request = {**self._requested_params, "messages": messages}
        try:
            return ChatReply.model_validate(
                self._cache.find_response(request, self._client.endpoint.server_id)
            )
        except ValidationError:
            return None

    def get_reply(
        self, messages: Sequence[ChatMessage], replay_incomplete: bool = False
    ) -> ChatReply:
        """Returns the cached reply to `messages`, or requests and caches one.

        A cached reply that is not complete is requested again, since the server may have been
        repaired, unless `replay_incomplete` is true.
        """
        reply = self.get_cached_reply(messages)
        if reply is None:
            reply = self._fetch_reply(messages)
        elif not (reply.is_complete or replay_incomplete) and self._can_repeat_request():
            reply = self._fetch_reply(messages)
            with self._lock:
                self._repeated_failure_count += not reply.is_complete
        with self._lock:
            self.usage.add_reply(reply.prompt_tokens, reply.completion_tokens)
            if reply.temperature_refused:
                self._disable_temperature()
        return reply

    def count_invalid_reply(self) -> None:
        with self._lock:
            self.usage.invalid_replies += 1

    def stop_requests(self) -> None:
        """Rejects new requests; requests in flight complete."""
        self._first_error = self._first_error or CollectionPausedError("Stopped.")

    def _can_repeat_request(self) -> bool:
        """Limits repeated failures to half of `max_requests`, so that a resumed run advances."""
        return self._max_requests is None or self._repeated_failure_count < self._max_requests // 2

    def _fetch_reply(self, messages: Sequence[ChatMessage]) -> ChatReply:
        request = {**self._requested_params, "messages": messages}
        try:
            self._reserve_request()
            reply = self._request_reply(messages)
            key = hash_request(request, self._client.endpoint.server_id)
            self._cache.update({key: reply.model_dump()})
        except (InputError, CollectionPausedError) as error:
            self._first_error = self._first_error or error
            raise
        return reply

    def _reserve_request(self) -> None:
        with self._lock:
            if self._first_error:
                raise self._first_error
            if self.request_count == self._max_requests:
                raise CollectionPausedError(
                    f"Reached the limit of --max-requests {self._max_requests}."
                )
            if self._preflight_check:
                self._preflight_check()
                self._preflight_check = None
            self.request_count += 1

    def _disable_temperature(self) -> None:
        self.usage.temperature, self.usage.temperature_refused = None, True

    def _request_reply(self, messages: Sequence[ChatMessage]) -> ChatReply:
        body = {**self._requested_params, "messages": messages}
        if self.usage.temperature_refused:
            del body["temperature"]
        if self._use_max_completion_tokens:
            body["max_completion_tokens"] = body.pop("max_tokens")
        try:
            completion = self._client.post("/chat/completions", body, CompletionResponse)
        except ContentFilteredError:
            return ChatReply(text="", failure="filtered")
        except RequestRejectedError as error:
            # Reasoning models reject `temperature` and `max_tokens`; other servers do not support
            # `max_completion_tokens`.
            reason = error.reason.lower()
            if "temperature" in body and "temperature" in reason:
                self._disable_temperature()
            elif "max_tokens" in body and "max_completion_tokens" in reason:
                self._use_max_completion_tokens = True
            else:
                raise
            return self._request_reply(messages)
        return completion.to_reply().model_copy(
            update={"temperature_refused": "temperature" not in body}
        )
