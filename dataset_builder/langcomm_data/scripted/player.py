"""The base class of scripted players: parse the inbox, observe, select an action, and send."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langcomm_data.players import Decision, Turn
from langcomm_data.scripted.templates import NUM_STYLES, SentenceTemplates, Statements
from langcomm_envs import VectorEnv

Key = tuple[int, ...]


class ScriptedPlayer(ABC):
    """An epsilon-greedy, rule-based policy for one agent.

    Its message states its key and its next action. Its belief states the task's hidden state.
    """

    templates: SentenceTemplates
    epsilon = 0.0
    """The probability of a random action, so that a dataset also covers suboptimal actions."""

    def __init__(self, env: VectorEnv, agent_index: int, rng: np.random.Generator) -> None:
        self.agent_index, self.rng = agent_index, rng
        self._compute_keys = env.compute_keys

    def act(self, turn: Turn) -> Decision:
        for sender, text in turn.inbox.items():
            self.receive_statements(sender, self.templates.parse(text))
        key = tuple(self._compute_keys(turn.obs[None])[0].tolist())
        self.observe_key(key)
        scores = np.where(turn.action_mask, self.score_actions(turn), -np.inf)
        explore = self.rng.random() < self.epsilon
        candidates = (
            np.isfinite(scores) if explore else np.isclose(scores, scores.max(), atol=1e-12)
        )
        action = int(self.rng.choice(np.flatnonzero(candidates)))
        message_style, belief_style = self.rng.integers(NUM_STYLES, size=2).tolist()
        belief = self.templates.render(self.get_belief(), belief_style)
        statements = self.describe_key(key) | self.commit_action(action)
        return Decision(action, self.templates.render(statements, message_style), belief)

    @abstractmethod
    def enumerate_keys(self) -> Iterator[Key]:
        """Yields every key that an observation of the env can have."""

    @abstractmethod
    def describe_key(self, key: Key) -> Statements:
        """Returns statements that cover every field of `key`, so that they identify it uniquely."""

    @abstractmethod
    def receive_statements(self, sender: int, statements: Statements) -> None:
        """Updates the state from a teammate's previous message or belief, which may be false."""

    @abstractmethod
    def observe_key(self, key: Key) -> None:
        """Updates the state from the `key` of the agent's own observation."""

    @abstractmethod
    def score_actions(self, turn: Turn) -> NDArray[Any]:
        """Returns a score per action, [A], to maximize. Exploration skips actions scored -inf."""

    @abstractmethod
    def get_belief(self) -> Statements:
        """Returns the current estimate of the task's hidden state."""

    @abstractmethod
    def commit_action(self, action: int) -> Statements:
        """Updates the state for the selected `action`, and returns statements that announce it."""
