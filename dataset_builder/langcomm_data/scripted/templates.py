"""Renders structured statements as English sentences from templates, and parses them back."""

import re
from collections.abc import Mapping, Sequence

NUM_STYLES = 3
"""The number of alternative templates for each kind of statement."""

Statements = dict[str, dict[str, int]]
"""Maps the kind of each statement to its slots' codes, keyed by slot name."""


class SentenceTemplates:
    """`templates[kind][style]` is a format string, and `slots[slot][code]` is a slot's phrase."""

    def __init__(
        self, templates: Mapping[str, tuple[str, str, str]], slots: Mapping[str, Sequence[str]]
    ) -> None:
        self._templates, self._slots = templates, slots
        self._codes = {
            slot: {phrase.casefold(): code for code, phrase in enumerate(phrases)}
            for slot, phrases in slots.items()
        }
        self._patterns = [
            (kind, re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>.+?)", re.escape(text.casefold()))))
            for kind, alternatives in templates.items()
            for text in alternatives
        ]

    def render(self, statements: Statements, style: int) -> str:
        """Returns one sentence per statement, from the templates at index `style`."""
        sentences = []
        for kind, codes in statements.items():
            phrases = {slot: self._slots[slot][code] for slot, code in codes.items()}
            sentences.append(self._templates[kind][style].format(**phrases) + ".")
        return " ".join(sentences)

    def parse(self, text: str) -> Statements:
        """Parses the sentences that match a template, case-insensitively, and skips the others."""
        statements = {}
        for sentence in re.split(r"[.!]", " ".join(text.casefold().split())):
            for kind, pattern in self._patterns:
                if not (match := pattern.fullmatch(sentence.strip())):
                    continue
                groups = match.groupdict().items()
                if all(phrase in self._codes[slot] for slot, phrase in groups):
                    statements[kind] = {slot: self._codes[slot][phrase] for slot, phrase in groups}
        return statements
