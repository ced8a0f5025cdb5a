"""Converts the chat completions of OpenAI-compatible servers to replies."""

import re
from typing import Literal

from pydantic import BaseModel, Field

# Servers name a normal end in many ways (`stop`, `eos`, `end_turn`, null), so the other
# `finish_reason` values are listed. Mistral adds `model_length` and `error`, and vLLM `abort`.
_CUT_OFF_REASON = re.compile(r"length|max_tokens", re.IGNORECASE)
_FILTERED_REASON = re.compile(
    r"filter|safety|recitation|blocklist|prohibited|spii|refusal", re.IGNORECASE
)
_ABORTED_REASON = re.compile(r"abort|error|cancel|insufficient|repetition", re.IGNORECASE)


class ChatReply(BaseModel):
    """The cached part of a completion. The field names are stored in journal files."""

    text: str
    cut_off: bool = False
    """Whether the token limit truncated `text`."""
    failure: Literal["filtered", "aborted"] | None = None
    """Why the server did not complete the reply. `text` is then empty."""
    prompt_tokens: int = 0
    """0 if the server did not report usage."""
    completion_tokens: int = 0
    temperature_refused: bool = False
    """Whether the request omitted `temperature` because the server rejects it."""

    @property
    def is_complete(self) -> bool:
        """Whether the server delivered a whole, non-empty text."""
        return bool(self.text.strip()) and not self.cut_off


class _ContentPart(BaseModel):
    type: str = "text"
    text: str | None = None


class _CompletionMessage(BaseModel):
    content: str | list[_ContentPart] | None = None

    def get_text(self) -> str:
        """Omits the parts that are not text, such as Mistral's `thinking`."""
        if isinstance(self.content, list):
            return "".join(part.text or "" for part in self.content if part.type == "text")
        return self.content or ""


class _CompletionChoice(BaseModel):
    message: _CompletionMessage | None = None
    """Gemini omits it from a filtered reply."""
    finish_reason: str | None = None


class _CompletionUsage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class CompletionResponse(BaseModel):
    choices: list[_CompletionChoice] = Field(min_length=1)
    usage: _CompletionUsage | None = None

    def to_reply(self) -> ChatReply:
        choice, usage = self.choices[0], self.usage or _CompletionUsage()
        finish_reason = choice.finish_reason or ""
        reply = ChatReply(
            text="",
            cut_off=bool(_CUT_OFF_REASON.search(finish_reason)),
            prompt_tokens=usage.prompt_tokens or 0,
            completion_tokens=usage.completion_tokens or 0,
        )
        if _FILTERED_REASON.search(finish_reason):
            reply.failure = "filtered"
        elif _ABORTED_REASON.search(finish_reason):
            reply.failure = "aborted"
        elif choice.message:
            # JSON can contain a lone surrogate, which UTF-8 cannot encode.
            reply.text = choice.message.get_text().encode(errors="replace").decode()
        return reply
