"""A client for OpenAI-compatible servers that converts their failures to short error messages.

`openai` is imported inside the methods, because its import is slow.
"""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from langcomm_data import defaults
from langcomm_data.llm.endpoint import Endpoint
from langcomm_data.llm.errors import CollectionPausedError
from langcomm_envs.errors import InputError

_MAX_REASON_LENGTH = 300
# Azure's code is `content_filter`, and OpenAI's is `invalid_prompt`. Proxies keep only the message.
_CONTENT_FILTER_ERROR = re.compile(
    r"content[ _]?(?:filter|policy|management policy)|invalid_prompt|usage policy"
    r"|prohibited_content|input was flagged",
    re.IGNORECASE,
)


class RequestRejectedError(InputError):
    """The server rejected a request, and may accept it with different parameters."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        """The status code and the server's error message."""


class ContentFilteredError(InputError):
    """The server's content filter rejected the text of one request."""


class OpenAIClient:
    """Sends requests to one server.

    Args:
        base_url: Defaults to OPENAI_BASE_URL, and then to OpenAI.
        retries: The number of retries after a 429, a 5xx or a connection error.
        timeout: Seconds per request.
        api_key_env: The environment variable that holds the API key. Defaults to OPENAI_API_KEY
            for OpenAI and OPENAI_BASE_URL, and to no key for any other server.
        option_prefix: Precedes `base-url` and `api-key-env` in error messages.
    """

    def __init__(
        self,
        base_url: str | None = None,
        retries: int = defaults.RETRIES,
        timeout: float = defaults.TIMEOUT,
        api_key_env: str | None = None,
        option_prefix: str = "--",
    ) -> None:
        import openai

        self.endpoint = endpoint = Endpoint.resolve(base_url, api_key_env, option_prefix)
        self._option_prefix = option_prefix
        # `openai.OpenAI` requires an API key, which local servers ignore.
        api_key = endpoint.api_key or "none"
        headers: dict[str, Any] = {}
        if not endpoint.uses_openai_environment:
            # `openai` reads these headers from the environment, whatever the URL.
            custom_lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            names = [line.partition(":")[0].strip() for line in custom_lines if ":" in line]
            headers = {
                name: openai.omit
                for name in ("OpenAI-Organization", "OpenAI-Project", *names)
                if name.lower() != "authorization"
            }
        if api_key_env or not endpoint.uses_openai_environment:
            headers["Authorization"] = f"Bearer {api_key}"
        self._client = openai.OpenAI(
            # `openai` would append the request's path to a query, such as Azure's `api-version`.
            base_url=str(endpoint.url).partition("?")[0],
            default_query=dict(endpoint.url.query_params()),
            default_headers=headers,
            api_key=api_key,
            max_retries=retries,
            timeout=timeout,
        )

    def post[ResponseT: BaseModel](
        self, path: str, body: Mapping[str, Any], response_type: type[ResponseT]
    ) -> ResponseT:
        """Sends one request. `openai` retries after a 429, a 5xx or a connection error."""
        import openai

        url = self.endpoint.display_url
        # Exceptions are not chained: they contain the request, and a server may echo the API key.
        try:
            text = self._client.post(path, body=body, cast_to=str)
        except openai.APIStatusError as error:
            raise self._make_status_error(error.status_code, error.body, body["model"]) from None
        except openai.APIConnectionError as error:
            reason = self._sanitize_reason(error.__cause__ or error)
            raise CollectionPausedError(f"No response from {url}: {reason}.") from None
        try:
            # Validated here, since `openai`'s typed API returns a proxy's HTML as a completion.
            return response_type.model_validate(json.loads(text))
        except ValueError:
            reason = self._sanitize_reason(text)
            raise CollectionPausedError(
                f"{url} returned an invalid response to {path}: {reason}"
            ) from None

    def _make_status_error(self, status: int, body: object, model: str) -> Exception:
        url, reason = self.endpoint.display_url, _extract_reason(body)
        detail = f"({status}: {self._sanitize_reason(reason)})"
        if status in (400, 403) and _CONTENT_FILTER_ERROR.search(str(body)):
            return ContentFilteredError(f"The content filter of {url} rejected a text {detail}.")
        # Gemini responds to an invalid key with 400.
        if status in (401, 403) or (status == 400 and "API key" in reason):
            if variable := self.endpoint.api_key_variable:
                return InputError(f"{url} rejected the API key {detail}. Check {variable}.")
            return InputError(
                f"{url} requires an API key {detail}. Pass {self._option_prefix}api-key-env NAME; "
                "by default OPENAI_API_KEY is sent only to OpenAI and OPENAI_BASE_URL."
            )
        # llama.cpp responds with 501 if it was started without `--embeddings`.
        if status in (404, 501):
            return InputError(
                f"{url} does not serve the model {model!r} {detail}. Check the model name "
                "and the URL, which usually ends in /v1."
            )
        if status in (408, 409, 429) or status >= 500:
            return CollectionPausedError(f"{url} failed after all retries {detail}.")
        return RequestRejectedError(f"{url} rejected a request for {model!r} {detail}.", detail)

    def _sanitize_reason(self, reason: object) -> str:
        """Redacts the credentials, collapses whitespace and truncates."""
        text, url = str(reason), self.endpoint.url
        for secret in filter(None, (self.endpoint.api_key, url.password, url.query)):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:_MAX_REASON_LENGTH].rstrip(".")


def _extract_reason(body: object) -> str:
    """Returns the message of an error response, after the name of the rejected parameter."""
    match body:
        case [{"error": error}, *_]:  # Gemini
            return _extract_reason(error)
        case {"message": message, "param": str(parameter)} if parameter:
            return f"{parameter}: {message}"
        case {"message": message}:
            return str(message)
    return str(body)
