"""The fields of a key: the part of an observation that language is about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langcomm_envs.errors import InputError

NULL = -1
"""The code of a key field that has no value."""
MAX_VOCABULARY_SIZE = 100_000


class Vocabulary(list[str]):
    """The values of a field that is a sentence. It grows, so its codes hold only in one process."""

    def __init__(self) -> None:
        super().__init__()
        self._codes: dict[str, int] = {}

    def encode(self, sentence: str) -> int:
        """Returns the code of `sentence`, and adds the sentence if it is new."""
        if sentence not in self._codes:
            if len(self) == MAX_VOCABULARY_SIZE:
                raise InputError(
                    f"`describe` has returned over {MAX_VOCABULARY_SIZE:,} distinct sentences, "
                    f"such as {sentence!r:.80}. Round the numbers in them."
                )
            self._codes[sentence] = len(self)
            self.append(sentence)
        return self._codes[sentence]


@dataclass(frozen=True)
class KeyField:
    """One categorical column of the key by which an observation is looked up in a dataset.

    Args:
        name: The column's name.
        values: The categories. A dataset stores code `i` as `values[i]`.
        nullable: Whether the code may be `NULL`.
        ordered: Whether the field is ordinal, like a grid's row: close codes are similar states.
        title: The field's name in displayed facts; by default `name`.
        labels: The displayed form of each value; by default the value itself.
        null_label: The displayed form of `NULL`; by default "no" and the title.
    """

    name: str
    values: Sequence[Any]
    nullable: bool = False
    ordered: bool = False
    title: str = ""
    labels: Sequence[str] = ()
    null_label: str = ""

    @property
    def is_sentence(self) -> bool:
        """Whether this is the one field of an env with `describe`."""
        return isinstance(self.values, Vocabulary)

    def format_codes(self, codes: Iterable[int]) -> str:
        """Formats a set of possible values, as in "row A to C" or "bomb 1 or 4, or no bomb"."""
        codes, title = sorted(codes), self.title or self.name.replace("_", " ")
        value_codes = [code for code in codes if code != NULL]
        labels = [str((self.labels or self.values)[code]) for code in value_codes]
        is_range = len(labels) > 2 and value_codes[-1] - value_codes[0] == len(labels) - 1
        if self.is_sentence:
            phrases = [" or ".join(f'"{label}"' for label in labels)]
        elif self.ordered and is_range:
            phrases = [f"{title} {labels[0]} to {labels[-1]}"]
        else:
            phrases = [f"{title} {' or '.join(labels)}"]
        null_phrases = [self.null_label or f"no {title}"] if NULL in codes else []
        return ", or ".join((phrases if labels else []) + null_phrases)


def get_agent_indices(alive: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Returns the `agent_indices` of `compute_agent_keys` for a flattened mask, [..., N]."""
    return np.where(alive, np.arange(alive.shape[-1]), NULL).ravel()
