"""The scripted Predator-Prey player.

The team partitions the search, and converges on the prey once any agent has observed it.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from langcomm_data.players import Turn
from langcomm_data.scripted.player import Key, ScriptedPlayer
from langcomm_data.scripted.templates import SentenceTemplates, Statements
from langcomm_envs import NULL, VectorEnv
from langcomm_envs.predator_prey.spec import MOVES, ROW_NAMES, STAY, format_cell

# Cells are indexed as on the largest grid, so that one set of templates covers every `size`.
_STRIDE = len(ROW_NAMES)
_CELL_NAMES = [format_cell(row, col) for row, col in product(range(_STRIDE), repeat=2)]
# A sighting includes the bearing, so that swapping its two cells changes its bag of words.
_BEARINGS = [
    "-".join(filter(None, words)) for words in product(("north", "", "south"), ("west", "", "east"))
]
_MOVE_DELTAS = np.array(list(MOVES.values()))
_DISCOUNT = 0.5
"""Discounts an unsearched cell's value, per step needed to make it visible."""
_TEAMMATE_CELL_WEIGHT = 0.05
"""Scales the value of an unsearched cell that a teammate can observe sooner."""


class PredatorPreyPlayer(ScriptedPlayer):
    """Its own observations take priority over any message."""

    templates = SentenceTemplates(
        {
            "searching": (
                "I am at {cell} and see no prey",
                "No sign of the prey from {cell}",
                "Still searching, with nothing in sight at {cell}",
            ),
            "sighting": (
                "I am at {cell} and can see the prey to the {bearing} at {prey}",
                "Prey spotted at {prey}, which is {bearing} of me at {cell}",
                "From {cell} I have the prey in sight to the {bearing}, at {prey}",
            ),
            "caught": (
                "I have caught the prey at {prey}",
                "I am on top of the prey at {prey}",
                "Reached the prey, so join me at {prey}",
            ),
            "move": ("I will go {direction}", "Moving {direction} next", "Heading {direction}"),
            "stay": ("I will stay", "Staying put", "Waiting here"),
            "found": (
                "The prey is at {prey}",
                "I believe the prey is at {prey}",
                "The prey has been found at {prey}",
            ),
            "not_found": (
                "The prey has not been found yet",
                "I do not know where the prey is",
                "Nobody has seen the prey so far",
            ),
        },
        {
            "cell": _CELL_NAMES,
            "prey": _CELL_NAMES,
            "bearing": _BEARINGS,
            "direction": list(MOVES)[:STAY],
        },
    )
    epsilon = 0.01

    def __init__(self, env: VectorEnv, agent_index: int, rng: np.random.Generator) -> None:
        super().__init__(env, agent_index, rng)
        self._size, self._vision = env.settings["size"], env.settings["vision"]
        self._grid_positions = np.argwhere(np.ones((self._size, self._size)))
        self._position = self._grid_positions[0]
        self._observed_empty = np.zeros(len(self._grid_positions), dtype=bool)
        self._reported_empty = np.zeros(len(self._grid_positions), dtype=bool)
        self._teammate_positions: dict[int, NDArray[np.int64]] = {}
        self._prey: tuple[int, int] | None = None
        self._observed_prey = False

    @override
    def enumerate_keys(self) -> Iterator[Key]:
        for position in self._grid_positions:
            is_visible = self._count_steps_until_visible(position) == 0
            visible_positions = self._grid_positions[is_visible].tolist()
            yield from ((*position.tolist(), *prey) for prey in [[NULL, NULL], *visible_positions])

    @override
    def describe_key(self, key: Key) -> Statements:
        cell, prey = key[0] * _STRIDE + key[1], key[2] * _STRIDE + key[3]
        if key[2] == NULL:
            return {"searching": {"cell": cell}}
        if prey == cell:
            return {"caught": {"prey": prey}}
        bearing = int((np.sign(np.subtract(key[2:], key[:2])) + 1) @ (3, 1))
        return {"sighting": {"cell": cell, "prey": prey, "bearing": bearing}}

    @override
    def receive_statements(self, sender: int, statements: Statements) -> None:
        if "searching" in statements:
            position = np.array(divmod(statements["searching"]["cell"], _STRIDE))
            self._reported_empty |= self._count_steps_until_visible(position) == 0
            action = statements.get("move", {}).get("direction", STAY)
            self._teammate_positions[sender] = self._get_next_positions(position)[action]
        for slots in statements.values():
            if "prey" in slots and not self._observed_prey:
                row, col = divmod(slots["prey"], _STRIDE)
                if max(row, col) < self._size and not self._observed_empty[row * self._size + col]:
                    self._prey = row, col

    @override
    def observe_key(self, key: Key) -> None:
        self._position = np.array(key[:2])
        if key[2] != NULL:
            self._prey, self._observed_prey = (key[2], key[3]), True
            return
        self._observed_empty |= self._count_steps_until_visible(self._position) == 0
        if self._prey and self._observed_empty[self._prey[0] * self._size + self._prey[1]]:
            self._prey = None
        if (self._observed_empty | self._reported_empty).all():
            self._reported_empty[:] = False  # a teammate's report was false

    @override
    def score_actions(self, turn: Turn) -> NDArray[Any]:
        next_positions = self._get_next_positions(self._position)
        if self._prey == tuple(self._position):
            return np.where(np.arange(len(MOVES)) == STAY, 0, -np.inf)
        if self._prey:
            return -np.abs(next_positions - self._prey).sum(axis=1)
        cell_values = (~(self._observed_empty | self._reported_empty)).astype(float)
        own_steps = self._count_steps_until_visible(self._position)
        for teammate, position in self._teammate_positions.items():
            teammate_steps = self._count_steps_until_visible(position)
            teammate_is_nearer = (
                teammate_steps <= own_steps
                if teammate < self.agent_index
                else teammate_steps < own_steps
            )
            # A teammate that already observes a cell reports it at the next step.
            weights = np.where(teammate_steps == 0, _TEAMMATE_CELL_WEIGHT**3, _TEAMMATE_CELL_WEIGHT)
            cell_values[teammate_is_nearer] *= weights[teammate_is_nearer]
        scores = _DISCOUNT ** self._count_steps_until_visible(next_positions[:, None]) @ cell_values
        return scores / scores.max() * (next_positions != self._position).any(axis=1)

    @override
    def get_belief(self) -> Statements:
        if self._prey is None:
            return {"not_found": {}}
        return {"found": {"prey": self._prey[0] * _STRIDE + self._prey[1]}}

    @override
    def commit_action(self, action: int) -> Statements:
        return {"stay": {}} if action == STAY else {"move": {"direction": action}}

    def _get_next_positions(self, position: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.clip(position + _MOVE_DELTAS, 0, self._size - 1)

    def _count_steps_until_visible(self, position: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns, for each cell, the number of steps from `position` until it is visible."""
        return np.maximum(np.abs(self._grid_positions - position) - self._vision, 0).sum(axis=-1)
