"""Translates messages by what they are measured to mean."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from langcomm_data.dataset import Dataset
from langcomm_envs.keys import NULL
from rllib_langcomm.inference.calibration import MessageSample, sample_messages
from rllib_langcomm.inference.code_counts import CodeCounts
from rllib_langcomm.inference.facts import CONFIDENCE, Facts, measure_facts
from rllib_langcomm.inference.language_map import LanguageMap, find_dataset
from rllib_langcomm.inference.loading import TrainedTeam
from rllib_langcomm.language.descriptions import Descriptions
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors
from rllib_langcomm.utils.unique_rows import find_unique_rows

NO_MEANING = "no reliable meaning"


@dataclass(frozen=True, eq=False)
class Translation:
    """What a code means: a description if one agrees with its facts, else the facts alone.

    A *situation* is a row of `Translator.compute_situations`.
    """

    facts: Facts = field(default_factory=Facts)
    sentence: str | None = None
    sentence_key_ids: Indices | None = None
    """The dataset keys of which `sentence` is true. None if the sentence is the key itself."""
    commonest_key: tuple[int, ...] | None = None
    """The key under which the code was sent most often. It is a guess, and never displayed."""

    @property
    def has_meaning(self) -> bool:
        return self.sentence is not None or bool(self.facts)

    @cached_property
    def text(self) -> str:
        """What a user is shown."""
        return self.sentence or self.facts.format_text() or NO_MEANING

    def check_situations(self, situations: Indices) -> NDArray[np.bool_]:
        """Returns whether `text` is true in each situation. `NO_MEANING` is never false."""
        if self.sentence_key_ids is None:
            return self.facts.check_keys(situations)
        return np.isin(situations[:, -1], self.sentence_key_ids)


class Translator:
    """Measures each code's facts on a sample of episodes, and selects a description that agrees.

    The sample is collected on first use.

    Args:
        trained: A team with a channel.
        dataset: Provides the descriptions; by default, the team's own or the built-in one.
        samples: Replaces the sample that `sample_messages` would collect.
    """

    def __init__(
        self,
        trained: TrainedTeam,
        dataset: Dataset | None = None,
        samples: Iterable[MessageSample] | None = None,
    ) -> None:
        self.trained, self.env = trained, trained.context.env
        self.dataset = find_dataset(trained.context) if dataset is None else dataset
        self._descriptions = None if self.dataset is None else Descriptions(self.dataset, self.env)
        self._samples = sample_messages(trained) if samples is None else samples
        self._translations_by_code: list[dict[bytes, Translation]] = [{} for _ in self.env.agents]
        self._translations_by_group = [{NULL: Translation()} for _ in self.env.agents]

    @classmethod
    def try_create(cls, trained: TrainedTeam) -> Self | None:
        """Returns None for a team with no channel."""
        return cls(trained) if trained.team.message_dim else None

    @cached_property
    def counts(self) -> CodeCounts:
        language_map = LanguageMap.try_create(self.trained)
        phi = language_map if language_map and language_map.has_meaning_head else None
        return CodeCounts(self.trained.team, self._samples, self.compute_situations, phi)

    def compute_situations(self, obs: NDArray[Any], agent_indices: Indices) -> Indices:
        """Returns [M, key fields + 1]: the true key, then its id among the descriptions' keys."""
        keys = self.env.compute_agent_keys(obs, agent_indices)
        if self._descriptions is None:
            return np.column_stack([keys, np.full(len(keys), NULL)])
        return np.column_stack([keys, self._descriptions.find_key_ids(obs, keys)])

    def translate(self, sender: int, messages: Vectors) -> list[Translation]:
        """Returns the translation of each of `sender`'s messages, [M, message_dim].

        Silence is a code like any other. Codes that are measured together share one object.
        """
        if not len(messages):
            return []
        unique_rows, inverse = find_unique_rows(messages)
        codes, is_discrete = messages[unique_rows], self.trained.team.agents[0].speaker.discrete
        # Floats never repeat, so caching them would only consume memory.
        cached = self._translations_by_code[sender] if is_discrete else {}
        if missing := [index for index, code in enumerate(codes) if code.tobytes() not in cached]:
            counts, groups = self.counts.select_groups(sender, codes[missing])
            by_group = self._translations_by_group[sender]
            for code, group in zip(codes[missing], groups.tolist(), strict=True):
                if group not in by_group:
                    by_group[group] = self._measure(counts[group].toarray())
                cached[code.tobytes()] = by_group[group]
        translations = [cached[code.tobytes()] for code in codes]
        return [translations[index] for index in inverse.tolist()]

    def encode_key(self, sender: int, key: tuple[int, ...]) -> Vectors:
        """Returns the code that `sender` sends most often under `key`; silence if there is none."""
        has_key = (self.counts.situations[:, :-1] == key).all(axis=1)
        for counts in (self.counts.count_on_policy(sender), self.counts.count_network(sender)):
            if (totals := counts @ has_key).any():
                return self.counts.codes[totals.argmax()]
        return np.zeros_like(self.counts.codes[0])

    @cached_property
    def _base_rates(self) -> NDArray[np.float64]:
        """The frequency of each situation under the trained policy."""
        senders = range(len(self.env.agents))
        totals = sum(self.counts.count_on_policy(sender).sum(axis=0) for sender in senders)
        return np.asarray(totals) / np.sum(totals)

    @cached_property
    def _sentence_truth(self) -> sparse.csr_array:
        """[sentences, situations]: 1 where the sentence is true."""
        assert self._descriptions is not None
        return self._descriptions.truth[self.counts.situations[:, -1]].sign().T.tocsr()

    def _measure(self, counts: NDArray[np.float64]) -> Translation:
        """Translates a code that was sent `counts` times in each situation."""
        fields, situations = self.env.key_fields, self.counts.situations
        all_facts = measure_facts(fields, situations, counts)
        key = tuple(situations[counts.argmax(), :-1].tolist())
        if self._descriptions is not None:
            agreeing = np.flatnonzero(self._sentence_truth @ counts >= CONFIDENCE * counts.sum())
            if len(agreeing):
                # The most specific sentence. Ties go to the first, so equal facts read alike.
                best = agreeing[(self._sentence_truth[agreeing] @ self._base_rates).argmin()]
                key_ids = self._descriptions.truth[:, [best]].nonzero()[0]
                return Translation(all_facts, self._descriptions.sentences[best], key_ids, key)
        if sentence := all_facts.get_description():
            return Translation(all_facts, sentence, None, key)
        return Translation(
            measure_facts(fields, situations, counts, self._base_rates), None, None, key
        )
