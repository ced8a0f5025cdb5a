"""Scores hypotheses against references: the dataset's sentences for the same key and action.

Each score has a control, which is the score of one constant hypothesis at every step.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sacrebleu import BLEU
from scipy import sparse

from langcomm_data.storage.texts import TextColumn
from langcomm_envs.keys import NULL
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.inference.language_map import NO_SENTENCE, find_nearest
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.language.lookup import Indices, Lookup
from rllib_langcomm.language.space import Vectors, normalize
from rllib_langcomm.utils.unique_rows import find_unique_rows

BLEU_SAMPLE_SIZE = 2000
MAX_BLEU_REFERENCES = 32
"""Per hypothesis; the most frequent sentences are used."""

_BLEU = BLEU(effective_order=True)


class ScoreWithControl(NamedTuple):
    value: float
    control: float


@dataclass(frozen=True)
class Hypotheses:
    """H messages or predicted beliefs, each for a key that is in the dataset."""

    meanings: Vectors  # [U, language_dim]
    meaning_indices: Indices  # [H], into `meanings`
    sentence_ids: Indices  # [H]; the nearest sentence, or `NO_SENTENCE`
    key_indices: Indices  # [H], into the lookup's keys
    entry_indices: Indices  # [H]; the lookup's entry for the key and the action

    def __len__(self) -> int:
        return len(self.meaning_indices)

    def select(self, index: NDArray[np.bool_] | Indices) -> Self:
        names = ("meaning_indices", "sentence_ids", "key_indices", "entry_indices")
        return replace(self, **{name: getattr(self, name)[index] for name in names})


class ReferenceScorer:
    """Uses the dataset's `message` or `belief` sentences, including those of held-out keys."""

    def __init__(self, context: RunContext, column: TextColumn) -> None:
        self._dataset = context.dataset
        self.grounding = grounding = context.get_grounding(column)
        # `nearest` falls back to all of a key's sentences for an action that the dataset lacks.
        overrides = {"grounded_fraction": 1.0, "lookup": "nearest"}
        settings = context.settings.model_copy(update=overrides)
        self.lookup = Lookup(context.dataset, column, context.env, settings)
        exact_settings = settings.model_copy(update={"lookup": "exact"})
        self._exact_lookup = Lookup(context.dataset, column, context.env, exact_settings)
        self._sentence_fractions = self.lookup.compute_fractions(  # [entries, sentences]
            grounding.sentence_of_row, len(grounding.sentences)
        )
        self._get_cached_bleu = cache(self._compute_sentence_bleu)

    def find_keys_and_entries(self, record: Interactions) -> tuple[Indices, Indices]:
        """Returns key and entry indices, [M, N]; `NULL` where the dataset lacks the true key."""
        # Look up each distinct (situation, action) pair once.
        actions = np.zeros_like(record.situations) if record.env.continuous else record.actions
        queries = np.stack([record.get_lookup_ids(self._dataset), actions], axis=-1)
        unique_indices, inverse = find_unique_rows(queries.reshape(-1, 2))
        index = np.unravel_index(unique_indices, record.present.shape)
        obs, inverse = record.obs[index], inverse.reshape(record.present.shape)
        keys = self._exact_lookup.find_keys(obs, index[1])
        entries, has_key = np.full_like(keys, NULL), keys != NULL
        if has_key.any():
            entries[has_key] = self.lookup.find_entries(keys[has_key], actions[index][has_key])
        return keys[inverse], entries[inverse]

    def compute_cosine(self, hypotheses: Hypotheses) -> ScoreWithControl:
        """Returns the meanings' cosine in the language space, as in the alignment loss."""
        vectors, entries = self.grounding.vectors, hypotheses.entry_indices
        value = self._compute_mean_cosine(
            hypotheses.meanings, hypotheses.meaning_indices, entries, vectors
        )
        # The optimal constant is the direction of the mean reference.
        control = np.linalg.norm(self._compute_mean_reference(entries, vectors))
        return ScoreWithControl(value, float(control))

    def compute_sentence_cosine(self, hypotheses: Hypotheses) -> ScoreWithControl:
        """Returns the nearest sentences' cosine between raw embeddings, as in the papers."""
        vectors, entries = normalize(self.lookup.texts.embeddings), hypotheses.entry_indices
        # `NO_SENTENCE` maps to the trailing row of zeros.
        padded_vectors = np.pad(vectors, ((0, 1), (0, 0)))
        indices = hypotheses.sentence_ids % len(padded_vectors)
        value = self._compute_mean_cosine(padded_vectors, indices, entries, vectors)
        control = (vectors @ self._compute_mean_reference(entries, vectors)).max()
        return ScoreWithControl(value, float(control))

    def compute_bleu(self, hypotheses: Hypotheses, rng: np.random.Generator) -> ScoreWithControl:
        """Returns the mean sentence BLEU in [0, 1]. The control uses the optimal constant."""
        vectors = self.grounding.vectors
        mean_reference = self._compute_mean_reference(hypotheses.entry_indices, vectors)
        constant_id = find_nearest(mean_reference[None], vectors)[0]
        sample = hypotheses.select(rng.permutation(len(hypotheses))[:BLEU_SAMPLE_SIZE])
        entries = sample.entry_indices
        value = np.mean(list(map(self._get_cached_bleu, sample.sentence_ids, entries, strict=True)))
        control = np.mean([self._get_cached_bleu(constant_id, entry) for entry in entries])
        return ScoreWithControl(float(value), float(control))

    def compute_accuracy(self, hypotheses: Hypotheses) -> ScoreWithControl:
        """Returns the fraction of nearest sentences that the dataset has for the key.

        The control is the accuracy of the best single sentence.
        """
        shape = (len(self.lookup.keys), len(self.grounding.sentences))
        is_reference = count_pairs(
            self.lookup.key_of_row, self.grounding.sentence_of_row, shape
        ).sign()
        keys, sentence_ids = hypotheses.key_indices, hypotheses.sentence_ids
        is_correct = is_reference[keys, sentence_ids] * (sentence_ids != NO_SENTENCE)
        best_count = (np.bincount(keys, minlength=shape[0]) @ is_reference).max()
        return ScoreWithControl(
            np.count_nonzero(is_correct) / len(hypotheses), float(best_count / len(hypotheses))
        )

    def _compute_mean_cosine(
        self, meanings: Vectors, meaning_indices: Indices, entries: Indices, vectors: Vectors
    ) -> float:
        shape = (self._sentence_fractions.shape[0], len(meanings))
        meaning_sums = count_pairs(entries, meaning_indices, shape) @ meanings
        mean_references = self._sentence_fractions @ vectors
        return float((meaning_sums * mean_references).sum(dtype=np.float64) / len(entries))

    def _compute_mean_reference(self, entries: Indices, vectors: Vectors) -> Vectors:
        weights = np.bincount(entries, minlength=self._sentence_fractions.shape[0]) / len(entries)
        return weights @ self._sentence_fractions @ vectors

    def _compute_sentence_bleu(self, sentence_id: int, entry: int) -> float:
        if sentence_id == NO_SENTENCE:
            return 0.0
        fractions, sentences = self._sentence_fractions, self.grounding.sentences
        row_slice = slice(*fractions.indptr[entry : entry + 2])
        reference_ids = fractions.indices[row_slice]
        if sentence_id in reference_ids:
            return 1.0
        order = np.argsort(-fractions.data[row_slice], kind="stable")[:MAX_BLEU_REFERENCES]
        references = [sentences[reference_id] for reference_id in reference_ids[order]]
        return _BLEU.sentence_score(sentences[sentence_id], references).score / 100


def count_pairs(rows: Indices, columns: Indices, shape: tuple[int, int]) -> sparse.csr_array:
    """Returns how often each (row, column) pair occurs."""
    return sparse.csr_array((np.ones(len(rows), dtype=np.float32), (rows, columns)), shape=shape)
