"""Renders an env's state, given as a grid of tiles, as text or as an RGB image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PALETTE = {
    "white": (245, 245, 245),
    "grey": (150, 150, 150),
    "gold": (235, 185, 40),
    "red": (225, 70, 60),
    "green": (60, 175, 90),
    "blue": (60, 115, 220),
    "dark red": (125, 20, 20),
    "dark green": (15, 90, 40),
    "dark blue": (20, 45, 120),
}
TILE_PIXELS = 24


class Tile(NamedTuple):
    """One cell of a board: a text label, and a colour name from `PALETTE`."""

    label: str = "."
    colour: str = "white"


Board = list[list[Tile]]


def render_text(board: Board) -> str:
    """Formats the labels of `board` in aligned columns."""
    widths = [max(len(tile.label) for tile in column) for column in zip(*board, strict=True)]
    return "\n".join(
        " ".join(tile.label.ljust(width) for tile, width in zip(row, widths, strict=True)).rstrip()
        for row in board
    )


def render_rgb(board: Board) -> NDArray[np.uint8]:
    """Renders each tile as a coloured square with a black border, [height, width, 3]."""
    colours = np.array([[PALETTE[tile.colour] for tile in row] for row in board], dtype=np.uint8)
    square = np.pad(np.ones((TILE_PIXELS - 2, TILE_PIXELS - 2), dtype=np.uint8), 1)
    return np.kron(colours, square[..., None]).astype(np.uint8)
