"""The only module that modifies `sys.path`."""

import sys
from pathlib import Path


def add_working_directory_to_path() -> None:
    """Prepends the working directory to `sys.path`, unless `sys.path` already contains it.

    Python omits it for an installed command, but `module:name` must find the user's modules.
    """
    working_directory = str(Path.cwd())
    if working_directory not in sys.path:
        sys.path.insert(0, working_directory)
