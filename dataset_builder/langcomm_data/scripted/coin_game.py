"""The scripted Coin Game player, which collects its own coins and avoids its partner's."""

from collections.abc import Iterator
from itertools import product
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from langcomm_data.players import Turn
from langcomm_data.scripted.player import Key, ScriptedPlayer
from langcomm_data.scripted.templates import SentenceTemplates, Statements
from langcomm_envs import NULL, VectorEnv
from langcomm_envs.coin_game import spec
from langcomm_envs.coin_game.spec import (
    ACTIONS,
    FACING_DELTAS,
    NEXT_CELL,
    NUM_CELLS,
    POSITIONS,
    VISIBLE_CELLS,
)

_WALL_MASKS = VISIBLE_CELLS == NUM_CELLS
_NO_COIN = len(spec.COLOURS)
_CENTRE = np.array([[spec.ROWS // 2, spec.COLS // 2]])
_SCAN_RADIUS = 3


class CoinGamePlayer(ScriptedPlayer):
    """Infers its pose, which is not observed, from its own actions and the visible walls."""

    templates = SentenceTemplates(
        {
            "nothing": (
                "I am the {colour} player and see no coins",
                "No coins in sight for {colour}",
                "This is {colour}, and my view is empty",
            ),
            "own_coin": (
                "I am the {colour} player, and my own coin is {direction}, {distance}",
                "The nearest coin for {colour} is mine to take, {distance} and {direction}",
                "This is {colour}, with one of my coins {direction} and {distance}",
            ),
            "your_coin": (
                "I am the {colour} player, and your coin is {direction}, {distance}",
                "The nearest coin for {colour} is yours to take, {distance} and {direction}",
                "This is {colour}, with one of your coins {direction} and {distance}",
            ),
            "move": (
                "I will go {compass_direction}",
                "Walking {compass_direction} next",
                "Heading {compass_direction}",
            ),
            "turn": ("I will turn {rotation}", "Turning {rotation} to look", "Spinning {rotation}"),
            "stay": ("I will stay", "Staying put", "Waiting here"),
            "near_me": (
                "A {coin} coin lies {direction}",
                "I believe the closest coin is {coin} and {direction}",
                "There is a {coin} coin {direction}",
            ),
            "near_partner": (
                "My partner has a {coin} coin in sight",
                "I believe a {coin} coin lies near my partner",
                "There is a {coin} coin where my partner is looking",
            ),
            "unknown": (
                "No coin has been spotted",
                "I do not know of any coin",
                "The field looks empty for now",
            ),
        },
        {
            "colour": spec.COLOURS,
            "coin": spec.COLOURS,
            "direction": ("in front of me", "behind me", "on my left", "on my right"),
            "distance": ("close by", "far away"),
            # Compass directions distinguish a move from a coin's relative direction.
            "compass_direction": ("west", "east", "north", "south"),
            "rotation": ("anticlockwise", "clockwise"),
        },
    )
    epsilon = 0.06

    def __init__(self, env: VectorEnv, agent_index: int, rng: np.random.Generator) -> None:
        super().__init__(env, agent_index, rng)
        self._poses = np.empty((0, 2), dtype=np.int64)
        """Each (cell, facing) that is consistent with all observations so far."""
        self._key: Key = (agent_index, _NO_COIN, NULL, NULL)
        self._reported_coin_colour: int | None = None

    @override
    def enumerate_keys(self) -> Iterator[Key]:
        colours = range(len(spec.COLOURS))
        yield from ((colour, _NO_COIN, NULL, NULL) for colour in colours)
        yield from product(
            colours, colours, range(len(spec.DIRECTIONS)), range(len(spec.DISTANCES))
        )

    @override
    def describe_key(self, key: Key) -> Statements:
        colour, coin, direction, distance = key
        if coin == _NO_COIN:
            return {"nothing": {"colour": colour}}
        kind = "own_coin" if coin == colour else "your_coin"
        return {kind: {"colour": colour, "direction": direction, "distance": distance}}

    @override
    def receive_statements(self, sender: int, statements: Statements) -> None:
        if statements.keys() & {"nothing", "unknown"}:
            self._reported_coin_colour = None
        elif "near_me" in statements:
            self._reported_coin_colour = statements["near_me"]["coin"]
        elif statements.keys() & {"own_coin", "your_coin"}:
            self._reported_coin_colour = sender if "own_coin" in statements else self.agent_index

    @override
    def observe_key(self, key: Key) -> None:
        self._key = key

    @override
    def score_actions(self, turn: Turn) -> NDArray[Any]:
        image = turn.obs.reshape(-1, spec.NUM_CHANNELS) > 0
        walls = image[:, spec.WALL_CHANNEL]
        self._poses = self._poses[(walls == _WALL_MASKS[tuple(self._poses.T)]).all(axis=1)]
        if not len(self._poses):  # at the first step, or after the partner blocked a move
            self._poses = np.argwhere((walls == _WALL_MASKS).all(axis=-1))
        cell, facing = self._poses[0]
        visible_cells = VISIBLE_CELLS[cell, facing]
        own_coins = visible_cells[image[:, spec.COIN_CHANNELS[self.agent_index]]]
        partner_coins = visible_cells[image[:, spec.COIN_CHANNELS[1 - self.agent_index]]]

        goals = POSITIONS[own_coins] if len(own_coins) else _CENTRE
        distances = np.abs(POSITIONS[NEXT_CELL[cell], None] - goals).sum(axis=-1).min(axis=1)
        scores = np.where(NEXT_CELL[cell] == cell, -1.0 * NUM_CELLS, -distances)
        facing_is_known = (self._poses[:, 1] == facing).all()
        own_coin_reported = self._reported_coin_colour == self.agent_index and turn.step % 2
        should_scan = own_coin_reported or distances.max() <= _SCAN_RADIUS
        if not len(own_coins) and facing_is_known and should_scan:
            scores[ACTIONS.index("turn_left")] = 1
        scores[np.isin(NEXT_CELL[cell], partner_coins)] = -np.inf
        return scores

    @override
    def get_belief(self) -> Statements:
        colour, coin, direction, _ = self._key
        # A reported coin of the agent's own colour takes priority over a visible one of the other.
        reported_colour = self._reported_coin_colour
        if (
            reported_colour is not None
            and coin != colour
            and (coin == _NO_COIN or reported_colour == colour)
        ):
            return {"near_partner": {"coin": reported_colour}}
        if coin == _NO_COIN:
            return {"unknown": {}}
        return {"near_me": {"coin": coin, "direction": direction}}

    @override
    def commit_action(self, action: int) -> Statements:
        cells, facings = self._poses.T
        self._poses = np.c_[
            NEXT_CELL[cells, action], (facings + FACING_DELTAS[action]) % len(spec.FACINGS)
        ]
        if FACING_DELTAS[action]:
            return {"turn": {"rotation": action}}
        if ACTIONS[action] == "stay":
            return {"stay": {}}
        return {"move": {"compass_direction": action - len(spec.TURNS)}}
