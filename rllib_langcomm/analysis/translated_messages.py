"""The displayed translation of each message in an interaction record, and whether it is true."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from langcomm_envs.keys import get_agent_indices
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.inference.translator import Translation, Translator
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.utils.unique_rows import find_unique_rows


@dataclass(frozen=True)
class TranslatedMessages:
    """The distinct translations and true situations of a record's messages."""

    translations: Sequence[Translation]
    translation_indices: Indices  # [M, N]
    situations: Indices
    """Distinct rows of `Translator.compute_situations`: the record's and the translator's own."""
    situation_indices: Indices  # [M, N]

    @classmethod
    def from_record(cls, record: Interactions, translator: Translator) -> Self:
        index_of_translation: dict[Translation, int] = {}
        translation_indices = np.transpose(
            [
                [
                    index_of_translation.setdefault(translation, len(index_of_translation))
                    for translation in translator.translate(sender, messages)
                ]
                for sender, messages in enumerate(record.messages.swapaxes(0, 1))
            ]
        )
        lookup_ids = record.get_lookup_ids(translator.dataset)
        _, rows, inverse = np.unique(lookup_ids, return_index=True, return_inverse=True)
        obs = record.obs[np.unravel_index(rows, record.present.shape)]
        recorded = translator.compute_situations(obs, get_agent_indices(record.present)[rows])
        situations = np.concatenate([recorded, translator.counts.situations])
        unique_rows, situation_of_row = find_unique_rows(situations)
        return cls(
            list(index_of_translation),
            translation_indices,
            situations[unique_rows],
            situation_of_row[inverse],
        )

    def get_translation(self, row: int, agent_index: int) -> Translation:
        return self.translations[self.translation_indices[row, agent_index]]

    def map_translations(
        self, function: Callable[[Translation], Any], dtype: DTypeLike = bool
    ) -> NDArray[Any]:
        """Returns `function` of each message's translation, [M, N]."""
        return np.array(list(map(function, self.translations)), dtype)[self.translation_indices]

    @cached_property
    def truth(self) -> NDArray[np.bool_]:
        """[translations, situations]: whether the displayed text is true."""
        return np.stack([each.check_situations(self.situations) for each in self.translations])

    @cached_property
    def is_true(self) -> NDArray[np.bool_]:
        """[M, N]: whether the displayed text is true of the speaker. `NO_MEANING` always is."""
        return self.truth[self.translation_indices, self.situation_indices]

    @cached_property
    def text_ids(self) -> Indices:
        """[M, N]: an id per distinct displayed text."""
        ids: dict[str, int] = {}
        return self.map_translations(lambda each: ids.setdefault(each.text, len(ids)), np.int64)

    def get_text_columns(self) -> dict[str, NDArray[np.object_]]:
        """Returns the saved record's `translation` and `facts`, each [M, N]."""
        return {
            "translation": self.map_translations(lambda each: each.sentence, object),
            "facts": self.map_translations(lambda each: json.dumps(each.facts.to_dict()), object),
        }
