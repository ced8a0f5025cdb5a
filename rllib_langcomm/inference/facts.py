"""Facts: the values that a speaker's key is measured to have when it sends a code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langcomm_envs.keys import NULL, KeyField, Vocabulary
from rllib_langcomm.language.lookup import Indices

CONFIDENCE = 0.95
"""The fraction of a code's steps in which its facts, or its sentence, must hold."""
MIN_SAMPLE_COUNT = 30
"""Fewer samples than this give neither facts nor a metric."""
MAX_BASE_RATE = 0.9
"""A value set that holds this often regardless of the code is no information."""
MAX_LISTED_VALUES = 8
"""A larger set of unordered values is not readable, and is left out."""


@dataclass(frozen=True)
class Facts:
    """A set of values for each key field that a code is informative about."""

    fields: Sequence[KeyField] = ()
    value_codes: Mapping[int, Indices] = field(default_factory=dict)
    """The sorted codes of the possible values, by index into `fields`."""
    precision: float | None = None
    """The fraction of the measured steps in which all the sets held. None with no set."""
    count: int = 0
    """The number of measured steps."""

    def __bool__(self) -> bool:
        return bool(self.value_codes)

    def check_keys(self, keys: Indices) -> NDArray[np.bool_]:
        """Returns whether every set holds for each of `keys`, [M, fields]."""
        holds = np.ones(len(keys), dtype=bool)
        for index, codes in self.value_codes.items():
            holds &= np.isin(keys[:, index], codes)
        return holds

    def get_description(self) -> str | None:
        """Returns the sentence, if the key comes from `describe` and only one is possible."""
        for index, codes in self.value_codes.items():
            if isinstance(values := self.fields[index].values, Vocabulary) and len(codes) == 1:
                return values[codes[0]]
        return None

    def to_dict(self) -> dict[str, list[Any]]:
        """Returns `{field name: [values]}`, as a dataset stores them, with None for null."""
        return {
            self.fields[index].name: [
                None if code == NULL else self.fields[index].values[code] for code in codes
            ]
            for index, codes in self.value_codes.items()
        }

    def format_text(self) -> str:
        """Returns a readable list, such as "row A or B; column 3; prey not in view"."""
        phrases = (self.fields[i].format_codes(codes) for i, codes in self.value_codes.items())
        return "; ".join(dict.fromkeys(phrases))


def measure_facts(
    fields: Sequence[KeyField],
    keys: Indices,
    counts: NDArray[Any],
    base_rates: NDArray[Any] | None = None,
) -> Facts:
    """Finds, for each field, the smallest set of values that holds with `CONFIDENCE`.

    The sets are then extended until they also hold together with that confidence.

    Args:
        fields: The env's key fields.
        keys: Distinct keys, [K, fields].
        counts: How often the code was sent under each key, [K].
        base_rates: The frequency of each key under any code, [K]. With it, uninformative fields
            are left out.
    """
    sent_keys, sent_counts = keys[counts > 0], counts[counts > 0]
    required_count = CONFIDENCE * sent_counts.sum() - 1e-9
    value_codes = {}
    for index in range(len(fields)):
        codes, inverse = np.unique(sent_keys[:, index], return_inverse=True)
        totals = np.bincount(inverse, sent_counts)
        order = np.argsort(-totals, kind="stable")
        size = np.searchsorted(totals[order].cumsum(), required_count) + 1
        value_codes[index] = np.sort(codes[order[:size]])

    def select_informative(value_codes: Mapping[int, Indices]) -> dict[int, Indices]:
        return {
            index: codes
            for index, codes in value_codes.items()
            if fields[index].ordered or len(codes) <= MAX_LISTED_VALUES
            if base_rates is None or base_rates @ np.isin(keys[:, index], codes) < MAX_BASE_RATE
        }

    facts = Facts(fields, select_informative(value_codes))
    while sent_counts[holds := facts.check_keys(sent_keys)].sum() < required_count:
        commonest_exception = sent_keys[np.where(holds, 0, sent_counts).argmax()]
        extended = {
            index: np.union1d(codes, commonest_exception[index])
            for index, codes in facts.value_codes.items()
        }
        facts = Facts(fields, select_informative(extended))
    precision = float(sent_counts[holds].sum() / sent_counts.sum()) if facts else None
    return Facts(fields, facts.value_codes, precision, int(sent_counts.sum()))
