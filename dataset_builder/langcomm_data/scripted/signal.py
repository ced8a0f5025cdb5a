"""The scripted Signal player, which sends its own symbol and outputs the one that it receives."""

from collections.abc import Iterator
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from langcomm_data.players import Turn
from langcomm_data.scripted.player import Key, ScriptedPlayer
from langcomm_data.scripted.templates import SentenceTemplates, Statements
from langcomm_envs.signal.spec import SYMBOLS


class SignalPlayer(ScriptedPlayer):
    """Acts uniformly at random until it receives its partner's symbol."""

    templates = SentenceTemplates(
        {
            "holding": ("My symbol is the {own}", "I was dealt the {own}", "I have the {own}"),
            "one_known": (
                "I hold the {own}, and my partner's symbol is unknown",
                "Mine is the {own}, but I have not heard the other one",
                "So far I only know my own {own}",
            ),
            "both_known": (
                "I hold the {own}, and my partner has the {other}",
                "Mine is the {own}, and the other one is the {other}",
                "I believe my partner holds the {other} to my {own}",
            ),
        },
        {"own": SYMBOLS, "other": SYMBOLS},
    )
    _own_symbol = 0
    _partner_symbol: int | None = None

    @override
    def enumerate_keys(self) -> Iterator[Key]:
        return ((symbol,) for symbol in range(len(SYMBOLS)))

    @override
    def describe_key(self, key: Key) -> Statements:
        return {"holding": {"own": key[0]}}

    @override
    def receive_statements(self, sender: int, statements: Statements) -> None:
        for slots in statements.values():
            self._partner_symbol = slots["own"]

    @override
    def observe_key(self, key: Key) -> None:
        self._own_symbol = key[0]

    @override
    def score_actions(self, turn: Turn) -> NDArray[Any]:
        return np.arange(len(SYMBOLS)) == self._partner_symbol

    @override
    def get_belief(self) -> Statements:
        if self._partner_symbol is None:
            return {"one_known": {"own": self._own_symbol}}
        return {"both_known": {"own": self._own_symbol, "other": self._partner_symbol}}

    @override
    def commit_action(self, action: int) -> Statements:
        return {}  # a second symbol would make the message's embedding ambiguous
