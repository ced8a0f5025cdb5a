"""A channel that preserves only what a message's translation shows."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from rllib_langcomm.inference.translator import Translator
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors


class RoundTripChannel:
    """Replaces each message with one of its sender's codes that has the same displayed text.

    Codes are sampled by their frequency under the trained policy. Silence is neither replaced nor
    a replacement, and a message whose text no used code has is unchanged.
    """

    def __init__(self, translator: Translator, rng: np.random.Generator) -> None:
        self._translator, self._rng = translator, rng
        self._codes = translator.counts.codes
        senders = range(len(translator.env.agents))
        self._code_ids_by_text = [self._group_used_codes(sender) for sender in senders]

    def __call__(self, messages: Tensor) -> Tensor:
        received = messages.flatten(0, 1).numpy().copy()
        for sender, code_ids_by_text in enumerate(self._code_ids_by_text):
            rows = np.flatnonzero(received[:, sender].any(axis=1))
            texts = self._get_texts(sender, received[rows, sender])
            for row, text, uniform in zip(rows, texts, self._rng.random(len(rows)), strict=True):
                if (code_ids := code_ids_by_text.get(text)) is not None:
                    received[row, sender] = self._codes[code_ids[int(uniform * len(code_ids))]]
        return torch.from_numpy(received).view_as(messages)

    def _group_used_codes(self, sender: int) -> dict[str, Indices]:
        """Returns indices into `counts.codes`, each repeated as often as `sender` sent the code."""
        counts = self._translator.counts.count_on_policy(sender).sum(axis=1).astype(np.int64)
        code_ids = np.flatnonzero(counts * self._codes.any(axis=1))
        groups = pd.Series(code_ids).groupby(self._get_texts(sender, self._codes[code_ids]))
        return {text: np.repeat(ids.to_numpy(), counts[ids]) for text, ids in groups}

    def _get_texts(self, sender: int, messages: Vectors) -> NDArray[np.object_]:
        translations = self._translator.translate(sender, messages)
        return np.array([translation.text for translation in translations], dtype=object)
