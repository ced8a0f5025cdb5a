"""USAR's settings, room graph, agents, observation layout and key fields."""

from itertools import permutations
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from langcomm_envs.config import MAX_EPISODE_LENGTH, EnvConfig
from langcomm_envs.keys import NULL, KeyField

ROOMS = (0, 3, 5, 6, 8)
"""The rooms' labels. Elsewhere in the code, a room is an index into this tuple."""
CORRIDORS = ((0, 3), (0, 5), (0, 6), (0, 8), (3, 8), (5, 6), (6, 8))
ADJACENT = np.array([[(min(a, b), max(a, b)) in CORRIDORS for b in ROOMS] for a in ROOMS])
COLOURS = ("red", "green", "blue")
AGENTS = ("alpha", "bravo", "charlie")
SCOUT = AGENTS.index("alpha")
CUTTERS = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]], dtype=bool)  # [agent, colour]
INITIAL_CHARGES = 99
SEQUENCE_LENGTHS = {1: 1, 2: 1, 3: 2, 4: 2, 5: 3}
"""The number of colours in each bomb's sequence, keyed by bomb id."""
POINTS_PER_COLOUR = 10
MAX_SCORE = POINTS_PER_COLOUR * sum(SEQUENCE_LENGTHS.values())
SEQUENCES = tuple(sequence for length in (1, 2, 3) for sequence in permutations(range(3), length))

ACTIONS = ("inspect", *(f"go_to_{room}" for room in ROOMS), *(f"cut_{name}" for name in COLOURS))
INSPECT, FIRST_MOVE, FIRST_CUT = 0, 1, 1 + len(ROOMS)

OBSERVATION_SIZE = 36
# Indices into an observation.
ROOM, HAS_CHARGE, AGENTS_IN_ROOM = 0, slice(1, 4), slice(4, 7)
HAS_BOMB, PARTLY_CUT, ID_SIN, ID_COS, INSPECTED = 13, 17, 18, 19, 21
SEQUENCE_SLOTS = slice(24, 36)

KEY_FIELDS = (
    KeyField("room", ROOMS),
    KeyField("bomb", tuple(SEQUENCE_LENGTHS), nullable=True),
    KeyField(
        "colours",
        tuple(" ".join(COLOURS[colour] for colour in sequence) for sequence in SEQUENCES),
        nullable=True,
        title="inspection shows",
        labels=tuple(
            " then ".join(COLOURS[colour] for colour in sequence) for sequence in SEQUENCES
        ),
        null_label="no colours shown",
    ),
)


def _build_sequence_codes() -> NDArray[np.int64]:
    codes = np.full((4, 4, 4), NULL)
    for code, sequence in enumerate(SEQUENCES):
        for cut_count in range(4 - len(sequence)):
            slots = np.pad(np.add(sequence, 1), (cut_count, 3 - cut_count - len(sequence)))
            codes[tuple(slots)] = code
    return codes.T.ravel()


SEQUENCE_CODES = _build_sequence_codes()
"""The `colours` code, indexed by three slots as base-4 digits: a colour + 1, or 0 if empty."""
_SLOT_MASKS = np.arange(3) < np.array(list(SEQUENCE_LENGTHS.values()))[:, None]  # [bomb, slot]
SLOT_WEIGHTS = np.kron(_SLOT_MASKS * 4 ** np.arange(3), np.arange(1, 4)).astype(np.float32)
"""What each one-hot element of three slots adds to an index into `SEQUENCE_CODES`, [bomb, 9].

The slot after the sequence has weight 0, because it may repeat the next colour.
"""


class UsarSettings(EnvConfig):
    """The defaults are those of the papers."""

    rules: Literal["reference", "scout"] = "reference"
    max_steps: int = Field(100, ge=1, le=MAX_EPISODE_LENGTH)
    inspect_bonus: float = Field(0.1, ge=0, le=100)
    explore_bonus: float = Field(0.1, ge=0, le=100)
    time_penalty: float = Field(0.001, ge=0, le=100)


def format_sequence(colours: tuple[int, ...]) -> str:
    """States the order with ordinals, because sentence encoders are insensitive to word order."""
    names = [COLOURS[colour] for colour in colours]
    templates = ("only {}", "first {} and then {}", "first {}, then {} and last {}")
    return templates[len(names) - 1].format(*names)
