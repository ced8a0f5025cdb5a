"""`InputError`, which the commands print without a traceback, and the checks that raise it."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A setting, name or file that the user has to correct."""


def make_unknown_name_error(kind: str, name: object, valid_names: Iterable[str]) -> InputError:
    """Returns the error for an unknown `name`, which suggests the nearest of `valid_names`."""
    names = sorted(valid_names)
    names_by_casefold = {valid.casefold(): valid for valid in names}
    nearest = get_close_matches(str(name).casefold(), names_by_casefold, n=1)
    if nearest:
        hint = f" Did you mean {names_by_casefold[nearest[0]]!r}?"
    else:
        hint = f" Choose from: {', '.join(names)}." if 0 < len(names) <= 30 else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}")


def check_names(kind: str, names: Iterable[object], valid_names: Collection[str]) -> None:
    """Raises `InputError` for the first of `names` that is not in `valid_names`.

    A valid name that starts with an underscore is accepted, but never suggested.
    """
    if unknown := [name for name in names if name not in valid_names]:
        public_names = (name for name in valid_names if not name.startswith("_"))
        raise make_unknown_name_error(kind, unknown[0], public_names)
