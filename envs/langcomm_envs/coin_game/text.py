"""The text interface of the Coin Game."""

from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from langcomm_envs.coin_game import spec
from langcomm_envs.text import TextInterface

_HEADINGS = ("the same way as you", "to your left", "the opposite way", "to your right")
_SIDES = ("ahead", "behind", "to your left", "to your right")


def describe_pose(row: int, col: int, facing: int) -> str:
    """Describes an agent's position and orientation."""
    return f"You are at row {row}, column {col}, facing {list(spec.FACINGS)[facing]}."


def _compute_extents(offsets: NDArray[np.int64]) -> list[int]:
    """Returns the maximum extent of `offsets`, [M, 2], towards each of `_SIDES`."""
    ahead, left = offsets.T
    return [ahead.max(), -ahead.min(), left.max(), -left.min()]


def _describe_offset(pixel: int) -> str:
    extents = zip(_compute_extents(spec.PIXEL_OFFSETS[pixel, None]), _SIDES, strict=True)
    return " and ".join(f"{extent} {side}" for extent, side in extents if extent > 0)


class CoinGameText(TextInterface):
    """Describes positions relative to the observer, as the observed image does."""

    action_names = spec.ACTIONS
    idle_action = spec.ACTIONS.index("stay")

    def __init__(self, config: spec.CoinGameSettings) -> None:
        self.config = config

    @override
    def rules(self, agent: int) -> str:
        own_colour, other_colour = spec.COLOURS[agent], spec.COLOURS[1 - agent]
        reward_basis = (
            "the sum of both players' points" if self.config.shared_rewards else "your points"
        )
        return (
            f"You are the {own_colour} player. You share a field with the {other_colour} player. "
            f"Its rows run from 0 in the south to {spec.ROWS - 1} in the north, and its columns "
            f"from 0 in the east to {spec.COLS - 1} in the west. Red and green coins appear at "
            "random, and stay until a player steps on them.\n"
            f"Taking a coin of either colour gives the taker 1 point. Each {other_colour} coin "
            f"that you take also costs the {other_colour} player 2 points, and each {own_colour} "
            f"coin that the {other_colour} player takes costs you 2. You are paid by "
            f"{reward_basis}. The game lasts {self.config.max_steps} rounds.\n"
            "In each round both players act at once. Moves ignore the way you face: up goes one "
            "cell north, down south, left west and right east. You cannot leave the field or "
            "share a cell. turn_left and turn_right turn you on the spot, and stay does nothing. "
            "You see 9 cells ahead, 1 behind and 5 to each side."
        )

    @override
    def observation(self, agent: int, obs: NDArray[Any]) -> str:
        image = spec.to_upright_image(obs)
        on_grid_offsets = spec.PIXEL_OFFSETS[image[:, spec.WALL_CHANNEL] == 0]
        extents = zip(_compute_extents(on_grid_offsets), _SIDES, strict=True)
        extents_text = ", ".join(f"{extent} {side}" for extent, side in extents)
        lines = [f"Cells of the field in view: {extents_text}."]
        for name, channel in zip(spec.COLOURS, spec.COIN_CHANNELS, strict=True):
            coins = "; ".join(
                _describe_offset(int(pixel)) for pixel in np.flatnonzero(image[:, channel])
            )
            lines.append(f"{name.title()} coins in view: {coins or 'none'}.")
        prefix = f"The {spec.COLOURS[1 - agent]} player is"
        if detections := np.argwhere(image[:, spec.HEADING_CHANNELS]).tolist():
            pixel, heading = detections[0]
            lines.append(f"{prefix} {_describe_offset(pixel)}, facing {_HEADINGS[heading]}.")
        else:
            lines.append(f"{prefix} out of view.")
        return "\n".join(lines)
