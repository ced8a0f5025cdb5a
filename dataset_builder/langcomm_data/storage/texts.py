"""A text column, stored as distinct sentences, their embeddings and an index per row."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TextColumn = Literal["message", "belief"]
TEXT_COLUMNS: tuple[TextColumn, ...] = ("message", "belief")


@dataclass(frozen=True)
class Texts:
    index: NDArray[np.int64]  # [rows], into `sentences`; -1 where a row has no valid text
    sentences: tuple[str, ...]
    embeddings: NDArray[np.float32]  # [distinct, D]


def index_sentences(
    frame: pd.DataFrame, column: TextColumn
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """Returns each row's index and the sentences by first occurrence, without invalid rows."""
    index, sentences = pd.factorize(frame[column].mask(frame["invalid"]))
    return index.astype(np.int64), tuple(sentences.tolist())
