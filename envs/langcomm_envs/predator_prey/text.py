"""The text interface of Predator-Prey."""

from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from langcomm_envs.predator_prey.spec import (
    MOVES,
    PREDATOR_FEATURE,
    PREY_FEATURE,
    ROW_NAMES,
    STAY,
    STEP_COST,
    PredatorPreySettings,
    format_cell,
)
from langcomm_envs.text import TextInterface


class PredatorPreyText(TextInterface):
    """Labels rows with letters and columns with numbers."""

    action_names = tuple(MOVES)
    idle_action = STAY

    def __init__(self, config: PredatorPreySettings) -> None:
        self.config = config

    @override
    def rules(self, agent: int) -> str:
        size, window_size = self.config.size, 2 * self.config.vision + 1
        visible_area = (
            f"the {window_size} by {window_size} square around you"
            if window_size > 1
            else "your own cell"
        )
        return (
            f"You are predator_{agent}, one of {self.config.n_predators} predators on a {size} by "
            f"{size} grid. Rows run from A at the top to {ROW_NAMES[size - 1]} at the bottom, and "
            f"columns from 1 on the left to {size} on the right. One cell holds a prey, which "
            f"never moves. You see only {visible_area}.\n"
            "In each round all predators act at once: each goes one cell up, right, down or left, "
            "or stays. A move off the grid leaves you where you are. Predators may share a cell. "
            "A predator that reaches the prey stays on it, whatever it chooses.\n"
            f"Each round that you end away from the prey costs you {STEP_COST}. The team wins when "
            f"every predator is on the prey, and has {self.config.max_steps} rounds to do it."
        )

    @override
    def observation(self, agent: int, obs: NDArray[Any]) -> str:
        window, size = self.config.to_windows(obs), self.config.size
        cell_names = [
            format_cell(*divmod(cell, size)) for cell in window[:, : size**2].argmax(axis=1)
        ]
        centre = len(window) // 2
        lines = [f"You are at {cell_names[centre]}."]
        if window[centre, PREY_FEATURE]:
            lines.append("You are on the prey.")
        elif window[:, PREY_FEATURE].any():
            lines.append(f"You see the prey at {cell_names[window[:, PREY_FEATURE].argmax()]}.")
        else:
            lines.append("You do not see the prey.")
        other_counts = window[:, PREDATOR_FEATURE].astype(int)
        other_counts[centre] -= 1
        others_text = "; ".join(
            f"{other_counts[slot]} at {cell_names[slot]}" for slot in np.flatnonzero(other_counts)
        )
        lines.append(f"Other predators in view: {others_text or 'none'}.")
        return "\n".join(lines)
