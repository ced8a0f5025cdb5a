"""The text interface of Signal."""

from typing import Any, override

from numpy.typing import NDArray

from langcomm_envs.signal.spec import AGENTS, SYMBOLS, SignalSettings
from langcomm_envs.text import TextInterface, join_items


class SignalText(TextInterface):
    """An action is the agent's prediction of its partner's symbol."""

    action_names = SYMBOLS

    def __init__(self, config: SignalSettings) -> None:
        self.config = config

    @override
    def rules(self, agent: int) -> str:
        own_name, partner = AGENTS[agent].title(), AGENTS[1 - agent].title()
        return (
            f"You are {own_name}. You and {partner} each hold one symbol, drawn independently "
            f"from {join_items(SYMBOLS)}. You see only your own. In each of "
            f"{self.config.max_steps} rounds your action is a guess at {partner}'s symbol. Nobody "
            "sees the guesses, and only those of the last round count. The team wins if both of "
            "them are right."
        )

    @override
    def observation(self, agent: int, obs: NDArray[Any]) -> str:
        predicate = "counts" if obs[-1] else "does not count"
        return f"Your symbol is the {SYMBOLS[obs[:-1].argmax()]}. This round's guess {predicate}."
