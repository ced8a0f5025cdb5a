"""The Coin Game's settings, grid geometry, observation layout and key tables.

Directions follow the LG-ToM paper: north and `up` increase the row, and west and `left` increase
the column. A cell index is `row * COLS + col`. A pixel index is a flat index into an image.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from langcomm_envs.backend import Array
from langcomm_envs.config import MAX_EPISODE_LENGTH, EnvConfig
from langcomm_envs.keys import NULL, KeyField

ROWS, COLS = 16, 11
START_POSITIONS = ((1, 1), (14, 9))
COLOURS = ("red", "green")
FACINGS = {"north": (1, 0), "west": (0, 1), "south": (-1, 0), "east": (0, -1)}
TURNS = {"turn_left": 1, "turn_right": -1}
MOVES = {"left": (0, 1), "right": (0, -1), "up": (1, 0), "down": (-1, 0), "stay": (0, 0)}
ACTIONS = (*TURNS, *MOVES)

NUM_CELLS = ROWS * COLS
POSITIONS = np.argwhere(np.ones((ROWS, COLS)))
_MOVE_DELTAS = np.array([MOVES.get(name, (0, 0)) for name in ACTIONS])
NEXT_CELL = np.clip(POSITIONS[:, None] + _MOVE_DELTAS, 0, (ROWS - 1, COLS - 1)).dot((COLS, 1))
"""The target cell before collisions are resolved, indexed by [cell, action]."""
FACING_DELTAS = np.array([TURNS.get(name, 0) for name in ACTIONS])

IMAGE_SIZE, NUM_CHANNELS = 11, 14
NUM_PIXELS = IMAGE_SIZE**2
WALL_CHANNEL, HEADING_CHANNELS = 0, slice(6, 10)
COIN_CHANNELS, AGENT_CHANNELS = (2, 3), (5, 4)  # each indexed by colour
OBSERVER_PIXEL = 1 * IMAGE_SIZE + 5
PIXEL_OFFSETS = np.argwhere(np.ones((IMAGE_SIZE, IMAGE_SIZE))) - divmod(OBSERVER_PIXEL, IMAGE_SIZE)
"""The (ahead, left) offset from the observer of each pixel of an upright image."""


def _build_visible_cells() -> NDArray[np.int64]:
    axes = np.array(list(FACINGS.values()))
    offsets = PIXEL_OFFSETS @ np.stack([axes, np.roll(axes, -1, axis=0)], axis=1)
    offsets[1::2] = offsets[1::2, ::-1]
    positions = POSITIONS[:, None, None] + offsets
    in_bounds = ((positions >= 0) & (positions < (ROWS, COLS))).all(axis=-1)
    return np.where(in_bounds, positions @ (COLS, 1), NUM_CELLS)


VISIBLE_CELLS = _build_visible_cells()
"""The observed cell, indexed by [observer's cell, facing, pixel]; `NUM_CELLS` if off-grid."""

MAX_NEAR_DISTANCE = 4
DISTANCES = ("near", "far")
DIRECTIONS = ("ahead", "behind", "left", "right")
KEY_FIELDS = (
    KeyField("colour", COLOURS, title="speaker is"),
    KeyField("nearest_coin", (*COLOURS, "none")),
    KeyField("direction", DIRECTIONS, nullable=True, null_label="no coin in view"),
    KeyField("distance", DISTANCES, nullable=True, null_label="no coin in view"),
)


def _build_key_tables() -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    distances = np.abs(PIXEL_OFFSETS).sum(axis=1)
    priorities = (NUM_PIXELS - distances.argsort(kind="stable").argsort()).astype(np.uint8)
    ahead, left = PIXEL_OFFSETS.T
    keys = np.empty((NUM_PIXELS, len(COLOURS) + 1, 3), dtype=np.int64)
    keys[:, 0] = len(COLOURS), NULL, NULL
    keys[:, 1:, 0] = range(len(COLOURS))
    keys[:, 1:, 1] = np.argmax([ahead, -ahead, left, -left], axis=0)[:, None]
    keys[:, 1:, 2] = (distances > MAX_NEAR_DISTANCE)[:, None]
    return np.stack([priorities, priorities[::-1]]), np.stack([keys, keys[::-1]])


PIXEL_PRIORITIES, COIN_KEYS = _build_key_tables()
"""Both are indexed by [is rotated, pixel].

A nearer pixel has a higher priority, which is positive; ties are broken by the upright pixel index.
`COIN_KEYS` has the last three key fields for a nearest coin that is absent, red or green.
"""


class CoinGameSettings(EnvConfig):
    """The defaults are those of the LG-ToM paper."""

    max_steps: int = Field(1000, ge=1, le=MAX_EPISODE_LENGTH)
    spawn_prob: float = Field(0.0005, ge=0, le=1)
    shared_rewards: bool = False


def find_rotated(images: Array) -> Array:
    """Returns which of `images`, [M, pixel, channel], are rotated by 180 degrees.

    That is the case for an agent that faces east or west, which is then not at `OBSERVER_PIXEL`.
    """
    pixel = images[:, OBSERVER_PIXEL] != 0
    has_agent = pixel[:, AGENT_CHANNELS[0]] | pixel[:, AGENT_CHANNELS[1]]
    # Heading channels are set only for the other agent, never for the observer.
    return ~has_agent | pixel[:, HEADING_CHANNELS].any(axis=1)


def to_upright_image(obs: NDArray[Any]) -> NDArray[Any]:
    """Converts one observation to [pixel, channel], with the observer at `OBSERVER_PIXEL`."""
    image = obs.reshape(NUM_PIXELS, NUM_CHANNELS)
    return image[::-1] if find_rotated(image[None])[0] else image
