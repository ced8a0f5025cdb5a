"""The error for a resumable interruption, as opposed to invalid input."""


class CollectionPausedError(Exception):
    """The request limit or a server outage stopped a run, which can resume from its journal."""
