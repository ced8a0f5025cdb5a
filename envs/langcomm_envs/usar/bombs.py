"""The enumerated states of a room's bomb, and lookup tables indexed by state."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from langcomm_envs.usar.spec import (
    HAS_BOMB,
    ID_COS,
    ID_SIN,
    INSPECTED,
    OBSERVATION_SIZE,
    PARTLY_CUT,
    POINTS_PER_COLOUR,
    SEQUENCE_LENGTHS,
    SEQUENCE_SLOTS,
    SEQUENCES,
)

EVENTS = ("correct_cuts", "defused", "score", "destroyed")
NO_CUT = 3
"""The sentinel colour of an action that is not a cut."""


class Bomb(NamedTuple):
    """A bomb's id, its colour sequence, and the number of colours already cut."""

    id: int
    sequence: tuple[int, ...]
    cut_count: int = 0

    @property
    def remaining(self) -> tuple[int, ...]:
        return self.sequence[self.cut_count :]


STATES = [Bomb(0, ())] + [
    Bomb(bomb_id, sequence, cut_count)
    for bomb_id, length in SEQUENCE_LENGTHS.items()
    for sequence in SEQUENCES
    if len(sequence) == length
    for cut_count in range(length + 1)
]
"""State 0 is an empty room. A correct cut increments the state index."""
BOMB_IDS = np.array([bomb.id for bomb in STATES])
CLEARED_STATES = np.array([state if bomb.remaining else 0 for state, bomb in enumerate(STATES)])
"""Maps a finished bomb's state to 0, and any other state to itself."""
INITIAL_STATES = np.array(
    [
        np.resize(
            [
                state
                for state, bomb in enumerate(STATES)
                if bomb.id == bomb_id and not bomb.cut_count
            ],
            6,
        )
        for bomb_id in SEQUENCE_LENGTHS
    ]
)
"""Six equiprobable initial states for each bomb, [bomb, 6]."""


def build_cut_tables(wrong_cut_destroys: bool) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Returns the next state and the `EVENTS` counts, both indexed by [state, cut colour]."""
    next_states = np.repeat(np.arange(len(STATES))[:, None], NO_CUT + 1, axis=1)
    events = np.zeros((*next_states.shape, len(EVENTS)), dtype=np.float32)
    for state, bomb in enumerate(STATES):
        if not bomb.remaining:
            continue
        if wrong_cut_destroys:
            next_states[state, :NO_CUT] = state + len(bomb.remaining)
            events[state, :NO_CUT] = 0, 0, 0, 1
        defused = len(bomb.remaining) == 1
        points = defused * POINTS_PER_COLOUR * len(bomb.sequence)
        next_states[state, bomb.remaining[0]] = state + 1
        events[state, bomb.remaining[0]] = 1, defused, points, 0
    return next_states, events


def _encode_bomb(bomb: Bomb) -> NDArray[np.float32]:
    obs = np.zeros(OBSERVATION_SIZE, dtype=np.float32)
    if bomb.id:
        obs[HAS_BOMB:] = -1
        obs[HAS_BOMB:PARTLY_CUT] = 1, 0, 1, 1
        obs[PARTLY_CUT] = 0 < bomb.cut_count < len(bomb.sequence)
        obs[[ID_SIN, ID_COS]] = np.sin(bomb.id), np.cos(bomb.id)
    return obs


def _encode_inspection(bomb: Bomb, repeated_colour: int) -> NDArray[np.float32]:
    obs = np.zeros(OBSERVATION_SIZE, dtype=np.float32)
    if bomb.id:
        slots = np.zeros((4, 3))
        slots[np.arange(bomb.cut_count, len(bomb.sequence)), list(bomb.remaining)] = 1
        slots[len(bomb.sequence)] = np.eye(3)[repeated_colour] if repeated_colour else -1
        obs[INSPECTED], obs[SEQUENCE_SLOTS] = 1, slots.ravel() + 1
    return obs


BOMB_FEATURES = np.array([_encode_bomb(bomb) for bomb in STATES])
"""Observation elements 13 to 35 for each state, with -1 in those that an inspection sets."""
REPEATED_COLOURS = np.array([bomb.remaining[0] if bomb.remaining else 0 for bomb in STATES])
"""For each state, the colour that an inspection repeats in the slot after the sequence.

The reference implementation never repeats red (0); the slot then keeps the value from any earlier
inspection in the same step.
"""
REPEATING_STATES = np.where(REPEATED_COLOURS > 0, np.arange(len(STATES)), 0)
"""Maps a state whose inspection repeats no colour to 0, and any other state to itself."""
INSPECTION_FEATURES = np.array(
    [[_encode_inspection(bomb, colour) for colour in range(3)] for bomb in STATES]
)
"""What an inspection adds to `BOMB_FEATURES`, indexed by [inspected state, repeated colour]."""
