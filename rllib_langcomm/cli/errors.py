"""Builds and runs the Typer apps, and maps expected errors to one message and an exit status."""

import sys
from collections.abc import Sequence

import typer

from langcomm_data.llm.errors import CollectionPausedError
from langcomm_envs.import_paths import add_working_directory_to_path
from rllib_langcomm.utils.terminal import escape_control_characters

EXIT_INVALID_INPUT, EXIT_PAUSED = 2, 3


def make_app(help: str) -> typer.Typer:
    """Returns an app with no Rich markup, whose tracebacks omit locals such as an API key."""
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def print_note(text: str) -> None:
    """Prints `text` to stderr, with control characters escaped."""
    print(escape_control_characters(text), file=sys.stderr)


def run_app(app: typer.Typer, args: Sequence[str] | None = None) -> None:
    """Runs `app` with `args`, by default `sys.argv[1:]`, and exits."""
    # As in Ray's workers, so that `module:name` and a Python file can import the user's modules.
    add_working_directory_to_path()
    args = sys.argv[1:] if args is None else args
    # Such a module may call `parse_args()` as it is imported.
    sys.argv = sys.argv[:1]
    try:
        app(args)
    except ValueError as error:
        # Imported here because it imports every env, which takes longer than all of `--help`.
        from langcomm_envs.errors import InputError

        if not isinstance(error, InputError):
            raise
        print_note(f"Error: {error}")
        sys.exit(EXIT_INVALID_INPUT)
    except CollectionPausedError as error:
        print_note(
            f"{error}\nAll replies so far are in the journal: run the same command to resume."
        )
        sys.exit(EXIT_PAUSED)
