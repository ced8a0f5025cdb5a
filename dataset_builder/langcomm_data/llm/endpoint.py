"""Resolves a server's URL, and which credentials it may receive."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

from pydantic import HttpUrl, ValidationError

from langcomm_envs.errors import InputError

OPENAI_URL = "https://api.openai.com/v1"
_OPENAI_HOST = re.compile(r"(?:\w+\.)?api\.openai\.com")
_API_KEY_VARIABLE = "OPENAI_API_KEY"
_BASE_URL_VARIABLE = "OPENAI_BASE_URL"


@dataclass(frozen=True)
class Endpoint:
    url: HttpUrl = field(repr=False)
    api_key: str = field(repr=False)
    api_key_variable: str | None
    """The environment variable of `api_key`; None if the server receives no key."""
    uses_openai_environment: bool
    """Whether the server may receive the values of the `OPENAI_*` environment variables."""

    @classmethod
    def resolve(cls, base_url: str | None, api_key_env: str | None, option_prefix: str) -> Self:
        """Validates the URL and reads the key. See `OpenAIClient` for the arguments."""
        default_url = os.environ.get(_BASE_URL_VARIABLE, OPENAI_URL)
        url = _parse_url(default_url if base_url is None else base_url)
        if url is None:
            # The message omits the value, which may contain a password.
            source = _BASE_URL_VARIABLE if base_url is None else f"{option_prefix}base-url"
            raise InputError(f"{source} must be an HTTP URL, such as http://localhost:8000/v1.")
        is_openai = url.scheme == "https" and bool(_OPENAI_HOST.fullmatch(url.host or ""))
        uses_openai_environment = is_openai or is_same_server(str(url), default_url)
        variable = api_key_env
        if variable is None and uses_openai_environment:
            variable = _API_KEY_VARIABLE
        api_key = os.environ.get(variable, "").strip() if variable else ""
        if api_key_env is not None and not api_key:
            # A value that is not an upper-case name may be the key itself.
            name = api_key_env if re.fullmatch(r"[A-Z_]+\d*", api_key_env) else "its value"
            raise InputError(
                f"{option_prefix}api-key-env takes the name of an environment variable, "
                f"but {name} is unset or empty."
            )
        if is_openai and not api_key:
            raise InputError(
                f"Set {_API_KEY_VARIABLE}, or pass {option_prefix}base-url for another server."
            )
        if not (api_key.isascii() and api_key.isprintable()):
            raise InputError(f"{variable} must contain only printable ASCII characters.")
        return cls(url, api_key, variable, uses_openai_environment)

    @property
    def display_url(self) -> str:
        """The URL without credentials or query, for error messages."""
        return _format_url(self.url)

    @property
    def server_id(self) -> str:
        """Identifies the server in cache keys. It does not depend on any credential."""
        return _make_server_id(self.url)


def is_same_server(first_url: str, second_url: str) -> bool:
    first, second = _parse_url(first_url), _parse_url(second_url)
    if first is None or second is None:
        return False
    return _make_server_id(first) == _make_server_id(second)


def require_configured_url(base_url: str | None) -> None:
    """Raises if `base_url` would default to OpenAI, which the user has then not chosen."""
    if base_url is None and _BASE_URL_VARIABLE not in os.environ:
        raise InputError(
            "Nothing was sent, because no server was specified. Pass the one that embedded the "
            f"dataset as --embedding-base-url or {_BASE_URL_VARIABLE}; OpenAI's is {OPENAI_URL}."
        )


def _parse_url(text: str) -> HttpUrl | None:
    try:
        return HttpUrl(text)
    except ValidationError:
        return None


def _format_url(url: HttpUrl) -> str:
    return f"{url.scheme}://{url.host}:{url.port}{(url.path or '').rstrip('/')}"


def _make_server_id(url: HttpUrl) -> str:
    return _format_url(url).replace("://localhost:", "://127.0.0.1:", 1)
