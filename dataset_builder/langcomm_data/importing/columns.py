"""Normalizes column names, and detects a column that is probably misnamed."""

from collections.abc import Collection, Sequence
from difflib import SequenceMatcher

from langcomm_data.llm.replies import normalize_words

_MIN_SIMILARITY = 0.8
_SYNONYMS = {"x": "col", "y": "row", "column": "col", "msg": "message", "color": "colour"}


def normalize_column_name(header: str) -> str:
    """Maps, for example, " Prey Row" to "prey_row"."""
    return normalize_words(header).replace(" ", "_")


def check_duplicate_columns(columns: Sequence[str], used_columns: Collection[str]) -> None:
    if duplicates := [name for name in used_columns if columns.count(name) > 1]:
        raise ValueError(f"duplicate column {duplicates[0]!r}.")


def score_similarity(column: str, expected_column: str, is_key_field: bool) -> float:
    """Returns 0 if `column` is unrelated to `expected_column`, and at most 1."""
    words, expected_words = (
        [_SYNONYMS.get(word, word) for word in name.split("_")]
        for name in (column, expected_column)
    )
    similarity = SequenceMatcher(None, "".join(words), "".join(expected_words)).ratio()
    is_abbreviation = len(words) == len(expected_words) and all(
        word and expected_word.startswith(word)
        for word, expected_word in zip(words, expected_words, strict=True)
    )
    if set(expected_words) < set(words):
        # `agent_row` is probably the key field `row`, whereas `message_id` is not a message.
        is_similar = is_key_field or words[-1] in (expected_words[-1], "text", "state")
    else:
        is_similar = similarity >= _MIN_SIMILARITY or is_abbreviation
    return similarity if is_similar else 0.0
