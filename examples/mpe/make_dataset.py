"""Runs episodes with two scripted players, and saves their messages as a dataset.

    python make_dataset.py

A language model can replace the scripted players, through the env's text interface:

    langcomm dataset collect --env speaker_listener:make --player llm --episodes 10 --out FILE
"""

from pathlib import Path

import numpy as np
from speaker_listener import COLOURS, LANDMARKS, SPEAKER, VELOCITY

from langcomm_data.assemble import assemble
from langcomm_data.dataset import Dataset
from langcomm_data.embedders import Embedder, make_embedder
from langcomm_data.episodes import Match, team_results
from langcomm_data.players import Decision, Row, Turn

PUSHES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
"""The direction of the force that each action applies."""
COASTING = 0.4
"""The listener's stopping distance per unit of velocity."""


class Speaker:
    def act(self, turn: Turn) -> Decision:
        colour = COLOURS[turn.obs.argmax()]
        return Decision(0, f"Go to the {colour} landmark.", f"The goal is {colour}.")


class Listener:
    def act(self, turn: Turn) -> Decision:
        message = turn.inbox.get(SPEAKER, "")
        goal_indices = [index for index, colour in enumerate(COLOURS) if colour in message]
        if not goal_indices:
            return Decision(0, "Where shall I go?", "I do not know the goal.")
        offset = turn.obs[LANDMARKS].reshape(-1, 2)[goal_indices[0]] - COASTING * turn.obs[VELOCITY]
        action = int((PUSHES @ offset).argmax())
        return Decision(action, "I am on my way.", f"I was sent to {COLOURS[goal_indices[0]]}.")


def collect(embedder: Embedder, episodes: int = 30) -> Dataset:
    match = Match("speaker_listener:make", {}, episodes)
    rollouts = [match.play(index, lambda *_: [Speaker(), Listener()]) for index in range(episodes)]
    rows = [row for episode in rollouts for row in episode.rows]
    # Rows with no action are descriptions, which are what translations show.
    rows += [Row((code,), f"The goal is {colour}.") for code, colour in enumerate(COLOURS)]
    return assemble(match.game(), rows, embedder, "scripted", results=team_results(rollouts))


if __name__ == "__main__":
    path = Path("speaker_listener.parquet")
    collect(make_embedder()).save(path)
    print(f"Wrote {path}. Next: rllib train file speaker_listener.yaml")
