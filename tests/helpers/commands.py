"""Runs the `rllib` and `langcomm` commands in the test's process."""

from typing import NamedTuple

import pytest


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


def run_command(main, capsys, *args, **options):
    """Calls `main` with `args`, then with a flag for each option that is not None."""
    flags = [
        f"--{name.replace('_', '-')}={value}"
        for name, value in options.items()
        if value is not None
    ]
    with pytest.raises(SystemExit) as exit_info:
        main([*map(str, args), *flags])
    return CommandResult(exit_info.value.code, *capsys.readouterr())
