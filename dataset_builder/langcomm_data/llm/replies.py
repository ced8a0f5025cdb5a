"""Parses the belief, action and message from a text player's reply."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from langcomm_data.players import Decision

MAX_TEXT_LENGTH = 2000
"""The maximum characters in a belief or a message. With `memory`, it bounds the prompt length."""

# Some chat templates emit the opening tag, so a reply may contain only the closing tag.
_THINK_BLOCK = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*\Z", re.DOTALL | re.IGNORECASE)
_MARKUP = re.compile(r"```(?:\w+$)?|\*\*|[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff]", re.MULTILINE)
_LABEL = re.compile(
    r"(?P<line_start>^[ \t>#*_`+\-\u2022\d.)]{0,12})?(?<![^\W_])"
    r"(?P<label>belief|action|message|communication)(?: state| selection| to team)?"
    r"[*_` ]{0,3}[:\uff1a](?:[*_]{1,2}(?=\s))?",
    re.MULTILINE | re.IGNORECASE,
)
_DELIMITER_PAIRS = (
    '""',
    "''",
    "\u201c\u201d",
    "\u2018\u2019",
    "\u00ab\u00bb",
    "[]",
    "<>",
    "``",
    "**",
    "__",
)
_APOSTROPHE = re.compile(r"(?<=\w)['\u2019](?=\w)")
_NULL_TEXT = re.compile(r"\W*(?:(?:no message|none|nothing|null|n/a|empty)\W*)?", re.IGNORECASE)
_TRAILING_COMMENT = re.compile(r"(?<=\S)(?: ?\(|\. | [-\u2013\u2014] ?|\u2014|,? because ).*")
# The full text must equal an action name after these words are removed. A substring search would
# parse "not up" as up and "rotate left" as left.
_STOP_WORDS = re.compile(
    r"\b(?:i|ll|will|move|moving|go|to|the|a|one|step|cell|in|place|put|here|room|bomb|wire)\b"
)


class InvalidReplyError(Exception):
    """A reply that cannot be parsed.

    The message is appended to the retry prompt: changing one invalidates users' journals.
    """


def strip_markup(reply: str) -> str:
    """Removes think blocks, code fences, bold markers and control characters."""
    return _MARKUP.sub("", _THINK_BLOCK.sub("", reply))


def parse_reply(
    reply: str, action_names: Sequence[str], action_mask: NDArray[np.bool_]
) -> Decision:
    """Requires exactly one legal action. The belief and the message are optional."""
    fields = _extract_fields(strip_markup(reply))
    action_lines = [text.partition("\n")[0] for text in fields["action"] if text]
    if not action_lines:
        raise InvalidReplyError("It had no line that starts with ACTION: and names an action.")
    actions = {parse_legal_action(line, action_names, action_mask) for line in action_lines}
    if len(actions) > 1:
        raise InvalidReplyError(
            "It had several ACTION: lines that disagree. Answer for one round only."
        )
    return Decision(
        actions.pop(),
        message=_parse_sentence("message", fields["message"]),
        belief=_parse_sentence("belief", fields["belief"]),
    )


def parse_legal_action(
    text: str, action_names: Sequence[str], action_mask: NDArray[np.bool_]
) -> int:
    """Returns the index of the action in `text`; raises if it is unknown or masked."""
    action = find_action(text, action_names)
    if action is None:
        action = find_action(_TRAILING_COMMENT.sub("", text), action_names)
    if action is not None and action_mask[action]:
        return action
    legal_names = ", ".join(compress(action_names, action_mask))
    if action is None:
        raise InvalidReplyError(
            f"{text[:60]!r} is not an action. Choose exactly one of: {legal_names}."
        )
    raise InvalidReplyError(
        f"{action_names[action]} is not legal in this round. Choose one of: {legal_names}."
    )


def find_action(text: str, action_names: Sequence[str]) -> int | None:
    """Returns the index of the only action that matches `text`, or None."""
    # A bare number is ambiguous: an action index, or part of a name such as "go_to_3".
    if normalize_words(text).isdigit() and text not in action_names:
        return None
    for normalize in (normalize_words, _remove_stop_words):
        query = normalize(text)
        matches = [action for action, name in enumerate(action_names) if normalize(name) == query]
        if query and len(matches) == 1:
            return matches[0]
    return None


def normalize_words(text: str) -> str:
    """Casefolds `text` and removes punctuation, so that "Turn-Left" equals "turn_left"."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _remove_stop_words(text: str) -> str:
    return " ".join(_STOP_WORDS.sub("", normalize_words(text)).split())


def _extract_fields(reply: str) -> dict[str, list[str]]:
    """Returns the text after each label, up to the next label or the end of the paragraph."""
    labels = [
        (match, match["label"].lower().replace("communication", "message"))
        for match in _LABEL.finditer(reply)
    ]
    line_start_fields = {field for match, field in labels if match["line_start"] is not None}
    # An inline label is accepted only if it is capitalized, its field starts no line, and it is
    # outside the message: "MESSAGE: my next action: left" selects no action.
    accepted_labels: list[tuple[re.Match[str], str]] = []
    for match, field in labels:
        in_message = bool(accepted_labels) and accepted_labels[-1][1] == "message"
        is_valid_inline = (
            match["label"][0].isupper() and field not in line_start_fields and not in_message
        )
        if match["line_start"] is not None or is_valid_inline:
            accepted_labels.append((match, field))
    fields: dict[str, list[str]] = {"belief": [], "action": [], "message": []}
    end_offsets = [match.start() for match, _ in accepted_labels[1:]] + [len(reply)]
    for (match, field), end in zip(accepted_labels, end_offsets, strict=False):
        fields[field].append(re.split(r"\n\s*\n", reply[match.end() : end].strip())[0].strip())
    return fields


def _parse_sentence(field: str, values: Sequence[str]) -> str | None:
    text = " ".join(values[0].split()) if values else ""
    if len(text) > MAX_TEXT_LENGTH:
        raise InvalidReplyError(f"Its {field} was over {MAX_TEXT_LENGTH} characters long.")
    while _is_enclosed(text):
        text = text[1:-1].strip()
    return None if _NULL_TEXT.fullmatch(text) else text


def _is_enclosed(text: str) -> bool:
    """Returns whether one delimiter pair encloses all of `text`; False for `"up" or "down"`."""
    if len(text) < 2 or text[0] + text[-1] not in _DELIMITER_PAIRS:
        return False
    opening, closing = text[0], text[-1]
    content = _APOSTROPHE.sub("", text[1:-1])
    return closing not in content or content.find(closing) > content.find(opening) >= 0
