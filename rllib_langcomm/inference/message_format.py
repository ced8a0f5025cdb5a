"""Formats untranslated messages as text."""

import numpy as np

from rllib_langcomm.language.space import Vectors

MAX_DISPLAYED_COMPONENTS = 4


def format_message(message: Vectors) -> str:
    """Formats bits as hexadecimal, a one-hot vector as its token, and others as a vector."""
    if not message.any():
        return "silence"
    if (np.abs(message) == 1).all():
        return np.packbits(message > 0).tobytes().hex(" ")
    if np.count_nonzero(message) == 1 and message.max() == 1:
        return f"token {message.argmax() + 1}"
    return format_vector(message)


def format_vector(vector: Vectors) -> str:
    """Formats the first `MAX_DISPLAYED_COMPONENTS` components, with an ellipsis for the rest."""
    prefix = " ".join(f"{value:.2f}" for value in vector[:MAX_DISPLAYED_COMPONENTS])
    return f"{prefix} …" if len(vector) > MAX_DISPLAYED_COMPONENTS else prefix
