"""Predator-Prey's settings, actions and observation layout."""

from functools import partial
from string import ascii_uppercase
from typing import Any, Self

from numpy.typing import NDArray
from pydantic import Field, model_validator

from langcomm_envs.config import MAX_EPISODE_LENGTH, EnvConfig
from langcomm_envs.keys import KeyField

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1), "stay": (0, 0)}
STAY = list(MOVES).index("stay")
STEP_COST = 0.05
ROW_NAMES = ascii_uppercase
# The last features of a visible cell. Its one-hot index and one unused feature precede them.
OFF_GRID_FEATURE, PREY_FEATURE, PREDATOR_FEATURE = -3, -2, -1


class PredatorPreySettings(EnvConfig):
    """The defaults are those of the papers, with `vision`=1."""

    size: int = Field(5, ge=2, le=len(ROW_NAMES))
    vision: int = Field(1, ge=0, le=10)
    n_predators: int = Field(3, ge=1, le=32)
    max_steps: int = Field(20, ge=1, le=MAX_EPISODE_LENGTH)

    @model_validator(mode="after")
    def _check_grid_capacity(self) -> Self:
        if self.n_predators >= self.size**2:
            raise ValueError(
                f"`n_predators`={self.n_predators} must be less than the {self.size**2} cells "
                f"of a grid with `size`={self.size}"
            )
        return self

    @property
    def window_shape(self) -> tuple[int, int]:
        """The number of visible cells, and the number of features per cell."""
        return (2 * self.vision + 1) ** 2, self.size**2 + 4

    def to_windows(self, obs: NDArray[Any]) -> NDArray[Any]:
        """Reshapes `obs` to [..., window slot, feature]. The observer is in the middle slot."""
        return obs.reshape(*obs.shape[:-1], *self.window_shape)


def format_cell(row: int, col: int) -> str:
    """Labels rows with letters, because small sentence encoders confuse "2, 3" with "3, 2"."""
    return f"row {ROW_NAMES[row]}, column {col + 1}"


def make_key_fields(size: int) -> tuple[KeyField, ...]:
    """Returns the fields of the predator's cell and of the prey's, labelled as in text."""
    axis_field = partial(KeyField, values=tuple(range(size)), ordered=True)
    row_field = partial(axis_field, labels=ROW_NAMES[:size])
    column_field = partial(axis_field, labels=tuple(str(col + 1) for col in range(size)))
    unobserved = "prey not in view"
    return (
        row_field("row", title="speaker in row"),
        column_field("col", title="speaker in column"),
        row_field("prey_row", nullable=True, title="prey in row", null_label=unobserved),
        column_field("prey_col", nullable=True, title="prey in column", null_label=unobserved),
    )
