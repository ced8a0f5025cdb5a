"""Each recorded message's vector in the language space, for the papers' metrics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.inference.language_map import LanguageMap
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors
from rllib_langcomm.utils.unique_rows import find_unique_rows


@dataclass(frozen=True)
class MessageMeanings:
    """Holds one vector for each of the U distinct (agent, message) pairs."""

    indices: Indices  # [M, N], into U
    vectors: Vectors  # [U, language_dim]; unit vectors, or zeros for no meaning
    sentence_ids: Indices  # [U]; the nearest sentence, or `NO_SENTENCE`. Never displayed.

    @classmethod
    def from_record(cls, record: Interactions, language_map: LanguageMap) -> Self:
        indices = np.empty(record.present.shape, dtype=np.int64)
        agent_vectors: list[Vectors] = []
        for agent_index, messages in enumerate(record.messages.swapaxes(0, 1)):
            unique_indices, inverse = find_unique_rows(messages)
            indices[:, agent_index] = inverse + sum(map(len, agent_vectors))
            agent_vectors.append(
                language_map.compute_meanings(agent_index, messages[unique_indices])
            )
        vectors = np.concatenate(agent_vectors)
        return cls(indices, vectors, language_map.find_sentence_indices(vectors))
