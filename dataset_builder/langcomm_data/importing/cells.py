"""Parses the cells of a table. An invalid cell raises `ValueError`."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from langcomm_data.importing.workbook import MISSING_FORMULA_RESULT
from langcomm_data.llm.replies import find_action, normalize_words
from langcomm_envs.keys import NULL, KeyField
from langcomm_envs.vector_env import VectorEnv

# Matches 3, and also 3.0 (pandas, in a column with nulls), 3,0 (some locales), 3.000e+00 (NumPy).
_NUMBER = re.compile(r"[+-]?(?:\d{1,15}(?:[.,]00?)?|\d(?:[.,]\d+)?[eE]\+?0?\d)")
_NULL_STRINGS = frozenset(
    {"", "none", "null", "nan", "na", "n/a", "#n/a", "#nv", "<na>", "\\n", "-", "[]"}
)
# "[No message]" comes from the LG-ToM authors' prompt. "NA" may be a word or an abbreviation.
_NULL_SENTENCES = _NULL_STRINGS - {"na"} | {"[no message]"}
# Matches #REF!, #NAME? and #DIV/0! in any language, and LibreOffice's Err:502.
_SPREADSHEET_ERROR = re.compile(r"#[A-Z\u00a1\u00bf][A-Z/0_]+[!?]|Err:5\d\d")
_MAX_LISTED_VALUES = 16


def parse_integer(cell: str) -> int | None:
    """Returns None if `cell` is not an integer."""
    if not _NUMBER.fullmatch(cell):
        return None
    number = float(cell.replace(",", "."))
    return int(number) if number.is_integer() else None


def parse_key_code(field: KeyField, cell: str) -> int:
    number = parse_integer(cell)
    for code, value in enumerate(field.values):
        if value in (cell, number):
            return code
    for code, value in enumerate(field.values):
        if isinstance(value, str) and normalize_words(value) == normalize_words(cell):
            return code
    if field.nullable and (number == NULL or cell.casefold() in _NULL_STRINGS):
        return NULL
    raise _make_invalid_value_error(field.name, cell, field.values)


def parse_boolean(column: str, cell: str) -> bool:
    numeric_cell = {"false": "0", "true": "1"}.get(normalize_words(cell), cell)
    return bool(parse_key_code(KeyField(column, (0, 1)), numeric_cell))


def parse_action(env: VectorEnv, cell: str) -> int | None:
    """Returns None, which matches any action, for an empty or null cell."""
    if not cell:
        return None
    env.require_discrete("A non-empty `action` cell")
    action_names, action_count = env.text.action_names if env.text else (), env.action_dim
    index = parse_integer(cell)
    if index is None:
        index = find_action(cell, action_names)
    if index is None and cell.casefold() in _NULL_STRINGS:
        return None
    if index is None or not 0 <= index < action_count:
        raise _make_invalid_value_error("action", cell, [f"0 to {action_count - 1}", *action_names])
    return index


def parse_agent(env: VectorEnv, cell: str) -> int | None:
    agent_names, name = [normalize_words(agent) for agent in env.agents], normalize_words(cell)
    return agent_names.index(name) if name in agent_names else parse_integer(cell)


def parse_sentence(column: str, cell: str) -> str | None:
    """Returns None for an empty or null cell, and equal strings for text that looks equal."""
    _check_formula_result(column, cell)
    sentence = unicodedata.normalize("NFC", cell).replace("\u00a0", " ").strip("\0 ")
    return None if sentence.casefold() in _NULL_SENTENCES else sentence


def parse_vector(column: str, cell: str) -> NDArray[np.float32]:
    _check_formula_result(column, cell)
    numbers = _split_numbers(column, cell[1:-1].strip())
    try:
        if not (cell.startswith("[") and cell.endswith("]")):
            raise ValueError
        with np.errstate(over="ignore"):
            vector = np.array(numbers, dtype=np.float32)
        if not np.isfinite(vector).all():
            raise ValueError
    except ValueError:
        raise ValueError(f"{column} is not a bracketed list of finite numbers.") from None
    return vector


def _split_numbers(column: str, text: str) -> list[str]:
    """A comma is a decimal mark if only spaces or semicolons separate the numbers."""
    if "." not in text and re.search(r"\d,\d", text):
        has_spaced_comma = re.search(r",\s|\s,", text)
        if re.search(r"[\s;]", text) and not has_spaced_comma:
            text = text.replace(",", ".")
        elif has_spaced_comma or re.search(r",0\d", text):
            raise ValueError(
                f"a comma in {column} may be a decimal mark or a separator. Use decimal points."
            )
    return re.split(r"\s*[,;]\s*|\s+", text.removesuffix(",").replace('"', ""))


def _check_formula_result(column: str, cell: str) -> None:
    if cell == MISSING_FORMULA_RESULT:
        raise ValueError(
            f"{column} is a formula with no stored result. Save the file in a spreadsheet program."
        )
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise ValueError(f"{column} is the spreadsheet error {cell}.")


def _make_invalid_value_error(column: str, cell: str, values: Sequence[object]) -> ValueError:
    _check_formula_result(column, cell)
    listed = values if len(values) <= _MAX_LISTED_VALUES else [*values[:3], "...", values[-1]]
    actual = repr(cell[:40]) if cell else "empty"
    return ValueError(f"{column} is {actual}, but must be one of: {', '.join(map(str, listed))}.")
