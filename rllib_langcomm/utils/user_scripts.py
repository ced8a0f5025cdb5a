"""Runs users' scripts, and finds and pickles their classes, which have no import path."""

import copyreg
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAliasType
from unittest.mock import patch

from langcomm_envs.errors import InputError

SCRIPT_ENV_VAR = "LANGCOMM_SCRIPT"
SCRIPT_MODULE = "__script__"
"""The name in `sys.modules` of the script that ran last."""


def run_script(path: Path) -> dict[str, Any]:
    """Executes `path` as the module `SCRIPT_MODULE`, and returns its global namespace."""
    file = path.expanduser()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    from ray import cloudpickle

    module = sys.modules[SCRIPT_MODULE] = ModuleType(SCRIPT_MODULE)
    module.__file__ = str(file)
    # Workers cannot import the module, and `register_env` pickles its creator immediately.
    cloudpickle.register_pickle_by_value(module)
    try:
        # As under `python FILE`, or its `parse_args()` would read the arguments of this process.
        with patch.object(sys, "argv", [str(file)]):
            exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == str(file)]
        location = f", line {line_numbers[-1]}" if line_numbers else ""
        raise InputError(f"{path}{location}: {type(error).__name__}: {error}") from error
    return vars(module)


def run_named_script() -> dict[str, Any]:
    """Runs the script in LANGCOMM_SCRIPT and returns its namespace, or {} if that is unset."""
    return run_script(Path(script)) if (script := os.environ.get(SCRIPT_ENV_VAR)) else {}


def find_script_class(name: str) -> type | None:
    """Returns the class `name` from a script of this process, or else from LANGCOMM_SCRIPT."""
    for module_name in (SCRIPT_MODULE, "__main__"):
        candidate = getattr(sys.modules.get(module_name), name, None)
        if isinstance(candidate, type) and is_defined_in_script(candidate):
            return candidate
    return candidate if isinstance(candidate := run_named_script().get(name), type) else None


@contextmanager
def expose_script_class(cls: type) -> Iterator[None]:
    """Lets `find_script_class` find `cls` in a worker, which has not run the script.

    Only in this context, because cloudpickle pickles a class that it can import by reference.
    """
    module = ModuleType(SCRIPT_MODULE)
    setattr(module, cls.__name__, cls)
    previous_module = sys.modules.get(SCRIPT_MODULE)
    sys.modules[SCRIPT_MODULE] = module
    try:
        yield
    finally:
        del sys.modules[SCRIPT_MODULE]
        if previous_module:
            sys.modules[SCRIPT_MODULE] = previous_module


def make_script_required_error(kind: str, name: str) -> InputError:
    return InputError(
        f"This team's {kind}, {name!r}, comes from a script. "
        f"Set {SCRIPT_ENV_VAR} to the Python file that defines it."
    )


def is_defined_in_script(definition: type | TypeAliasType) -> bool:
    """Returns whether `definition` has no import path, as in a script or a function body."""
    is_local = "<locals>" in getattr(definition, "__qualname__", "")
    return is_local or definition.__module__ in (SCRIPT_MODULE, "__main__", "<run_path>")


def get_import_path(cls: type) -> str:
    """Returns `module:Class`, where the module of a script's class is `SCRIPT_MODULE`."""
    if is_defined_in_script(cls):
        return f"{SCRIPT_MODULE}:{cls.__name__}"
    return f"{cls.__module__}:{cls.__qualname__}"


def _reduce_type_alias(alias: TypeAliasType) -> Any:
    """Pickles a `type X = ...` alias by name if a worker can import it, and otherwise by value."""
    module = sys.modules.get(alias.__module__ or "")
    if not is_defined_in_script(alias) and getattr(module, alias.__name__, None) is alias:
        return alias.__name__
    constructor = partial(TypeAliasType, type_params=alias.__type_params__)
    return constructor, (alias.__name__, alias.__value__)


def register_type_alias_reducer() -> None:
    """Makes a script's `type X = ...` aliases picklable. The only change to `copyreg`."""
    copyreg.pickle(TypeAliasType, _reduce_type_alias)


# At import, because a script can pickle an alias before it calls anything in this package:
# `tune.register_env` pickles its creator, with the creator's annotations, immediately.
register_type_alias_reducer()
