"""Converts the columns of LangGround's released tables to dataset columns."""

from collections.abc import Collection, Mapping

from langcomm_data.importing import cells
from langcomm_envs.vector_env import VectorEnv

EMBEDDING_COLUMN = "ada_embedding"
_PREDATOR_PREY_KEY_COLUMNS = ("predator_y", "predator_x", "prey_in_fov")
COLUMNS = (*_PREDATOR_PREY_KEY_COLUMNS, "crop_comm", "full_comm", EMBEDDING_COLUMN)
PRESENCE_FIELDS = {"prey_in_fov": "prey_row"}
"""With `vision` > 0, the tables store whether the prey is visible, but not its position."""

_STAY_ACTION = 5


def is_langground_table(columns: Collection[str]) -> bool:
    return "crop_comm" in columns or "full_comm" in columns


def get_key_columns(env: VectorEnv) -> tuple[str, ...]:
    return _PREDATOR_PREY_KEY_COLUMNS if env.name == "predator_prey" else ("room", "bomb")


def convert_row(env: VectorEnv, row: Mapping[str, str]) -> dict[str, str]:
    """Ignores USAR's `seq0` to `seq2`, which contain the colours even if they are unobserved."""
    # LangGround embeds and trains on the cropped message.
    converted = {"message": row.get("crop_comm", row.get("full_comm", "")), **row}
    if env.name != "predator_prey":
        return converted
    position = row.get("predator_y", ""), row.get("predator_x", "")
    converted["row"], converted["col"] = position
    if cells.parse_integer(row.get("action", "")) == _STAY_ACTION:
        converted["action"] = "stay"
    if "prey_in_fov" in row:
        is_prey_visible = cells.parse_boolean("prey_in_fov", converted.pop("prey_in_fov"))
        if env.settings["vision"] > 0:
            converted["prey_in_fov"] = str(int(is_prey_visible))
        else:
            converted["prey_row"], converted["prey_col"] = position if is_prey_visible else ("", "")
    return converted
