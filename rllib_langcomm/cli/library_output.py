"""Suppresses the output of Ray, Tune and user code."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout


@contextmanager
def suppress_library_output(verbose: int = 0) -> Iterator[None]:
    """Redirects stdout to stderr and, unless `verbose`, discards logs and warnings."""
    with redirect_stdout(sys.stderr), warnings.catch_warnings(record=not verbose):
        logging.disable(logging.NOTSET if verbose else logging.CRITICAL)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)
