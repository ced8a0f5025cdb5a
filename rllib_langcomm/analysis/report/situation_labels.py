"""Selects representative situations of an interaction record, and formats them as text."""

import numpy as np

from langcomm_envs.keys import NULL
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.inference.message_format import format_vector
from rllib_langcomm.language.lookup import Indices


def find_mode_index(values: Indices) -> int:
    """Returns the index of the first occurrence of the most frequent value."""
    _, first_indices, counts = np.unique(values, return_index=True, return_counts=True)
    return int(first_indices[counts.argmax()])


def format_situation_key(record: Interactions, row: int, agent_index: int) -> str:
    """Returns the key's values, or the observation's first elements if the env has no key."""
    fields_and_codes = zip(record.env.key_fields, record.keys[row, agent_index], strict=True)
    values = ["-" if code == NULL else str(field.values[code]) for field, code in fields_and_codes]
    return ", ".join(values) or format_vector(record.obs[row, agent_index].ravel())


def describe_situation(record: Interactions, row: int, agent_index: int) -> str:
    """Returns the env's text observation on one line, or the key if it has no text interface."""
    if record.env.text is None:
        return format_situation_key(record, row, agent_index)
    text = record.env.text.observation(int(agent_index), record.obs[row, agent_index])
    return text.replace("\n", " ")
