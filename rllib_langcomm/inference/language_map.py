"""Maps between a team's messages and its dataset's embedding space, as the papers do.

The nearest sentence to a message need not be true of its speaker. It serves the papers' metrics,
and `Translator` decides what users are shown.
"""

from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from typing import Self

import numpy as np
import torch

from langcomm_data.dataset import Dataset, find_builtin_dataset, load_dataset
from langcomm_data.storage.texts import TextColumn
from langcomm_envs.errors import InputError
from rllib_langcomm import columns as col
from rllib_langcomm.inference.calibration import sample_messages
from rllib_langcomm.inference.loading import TrainedTeam
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.language.grounding import Grounding
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors, normalize
from rllib_langcomm.language.vocabulary import compute_token_targets
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.utils.unique_rows import canonicalize_rows, find_unique_rows

NO_SENTENCE = -1
MAX_PAIRS_PER_BLOCK = 2**24
"""Bounds the size of the similarity matrix in `find_nearest`."""


def find_nearest(vectors: Vectors, candidates: Vectors) -> Indices:
    """Returns, for each vector, the index of the unit candidate with the highest cosine."""
    blocks = np.array_split(vectors, len(vectors) * len(candidates) // MAX_PAIRS_PER_BLOCK + 1)
    return np.concatenate([(block @ candidates.T).argmax(axis=1) for block in blocks])


def _compute_centroids(vectors: Vectors, group_indices: Indices, group_count: int) -> Vectors:
    """Returns the normalized mean of each group, [group_count, D]; zeros for an empty group."""
    totals = np.zeros((group_count, vectors.shape[1]), dtype=np.float32)
    np.add.at(totals, group_indices, vectors)
    return normalize(totals)


def find_dataset(context: RunContext) -> Dataset | None:
    """Returns the first that exists of the checkpoint's, configured and built-in datasets."""
    with suppress(InputError):
        return context.dataset
    if source := find_builtin_dataset(context.env):
        context.dataset = load_dataset(source)
        return context.dataset
    return None


class LanguageMap:
    """Embeds the messages, [M, message_dim], that the agent at `agent_index` sends.

    With a meaning head (phi), a code's meaning is the output of the sender's head, and silence has
    no meaning. With a vocabulary, a token's meaning is the centroid of the beliefs assigned to the
    token, and silence is token 0.
    """

    def __init__(self, trained: TrainedTeam) -> None:
        self.trained, self.team = trained, trained.team
        method = trained.description.method
        self.has_meaning_head = col.MEANINGS in self.team.agents[0].heads
        has_vocabulary = col.TOKENS in self.team.agents[0].speaker.writes and any(
            col.TOKEN_TARGETS in connector.writes for connector in trained.config.connectors
        )
        if not (self.has_meaning_head or has_vocabulary):
            raise InputError(f"This {method} team has no map from its messages to language.")
        dataset = find_dataset(trained.context)
        if dataset is None:
            raise InputError(f"This {method} team has no dataset of sentences.")
        self.dataset = dataset
        self.column: TextColumn = "message" if self.has_meaning_head else "belief"
        trained.context.require_column(self.column)
        self.grounding: Grounding = trained.context.get_grounding(self.column)
        self._used_codes: dict[int, tuple[Vectors, Vectors]] = {}

    @classmethod
    def try_create(cls, trained: TrainedTeam) -> Self | None:
        """Returns None if the team's messages cannot be translated."""
        with suppress(InputError):
            return cls(trained)
        return None

    def compute_meanings(self, agent_index: int, messages: Vectors) -> Vectors:
        """Returns unit vectors in the language space, [M, language_dim]; zeros for no meaning."""
        is_sent = messages.any(axis=1)
        if not self.has_meaning_head:
            return self._token_meanings[np.where(is_sent, messages.argmax(axis=1) + 1, 0)]
        network = self.team.agents[self._get_network_index(agent_index)]
        codes = IndexedTensor.from_dense(torch.tensor(messages, dtype=torch.float32)[:, None, None])
        with torch.no_grad():
            meanings = network.heads[col.MEANINGS]({col.CODES: codes}, network.agent_slice)
        return normalize(meanings.values.numpy()) * np.expand_dims(is_sent, 1)

    def find_sentence_indices(self, meanings: Vectors) -> Indices:
        """Returns indices into `grounding.sentences` and its embeddings, or `NO_SENTENCE`."""
        candidates = self._candidate_sentence_indices
        nearest = candidates[find_nearest(meanings, self.grounding.vectors[candidates])]
        return np.where(meanings.any(axis=1), nearest, NO_SENTENCE)

    def encode(self, agent_index: int, embeddings: Vectors) -> Vectors:
        """Returns one of the agent's used codes for each raw sentence embedding.

        A code is trained toward the mean sentence of a situation, and a single sentence can be
        nearer to the mean of another situation. So each embedding is matched to the dataset's
        nearest sentence, and gets the code nearest to the meaning of that sentence's situations.
        """
        dataset_embeddings, target_meanings = self._sentence_targets
        codes, code_meanings = self.get_used_codes(agent_index)
        targets = target_meanings[find_nearest(embeddings, dataset_embeddings)]
        return codes[find_nearest(targets, code_meanings)]

    def get_used_codes(self, agent_index: int) -> tuple[Vectors, Vectors]:
        """Returns the distinct codes that the agent's network sends, and their meanings."""
        network_index = self._get_network_index(agent_index)
        if network_index not in self._used_codes:
            all_messages, senders = self._sampled_messages
            is_from_network = (senders == agent_index) | self.team.shape.shared
            messages = canonicalize_rows(all_messages[is_from_network])
            codes = messages[find_unique_rows(messages)[0]]
            meanings = self.compute_meanings(agent_index, codes)
            # If no code has a meaning, keep all of them, so that `encode` has a candidate.
            keep_mask = meanings.any(axis=1) | ~meanings.any()
            self._used_codes[network_index] = codes[keep_mask], meanings[keep_mask]
        return self._used_codes[network_index]

    def _get_network_index(self, agent_index: int) -> int:
        return 0 if self.team.shape.shared else agent_index

    @cached_property
    def key_meanings(self) -> Vectors:
        """The normalized mean sentence of each of the lookup's keys, [keys, language_dim]."""
        grounding, lookup = self.grounding, self.grounding.lookup
        vectors = grounding.vectors[grounding.sentence_of_row]
        return _compute_centroids(vectors, lookup.key_of_row, len(lookup.keys))

    @cached_property
    def _candidate_sentence_indices(self) -> Indices:
        """The sentences that a message can be translated to.

        A message is computed before the action is sampled. So if a key has action-independent
        sentences, its other sentences are excluded: they may name an action that is not taken.
        """
        lookup = self.grounding.lookup
        is_action_independent = self.dataset.frame["action"].isna().to_numpy()[lookup.rows]
        key_has_independent = np.isin(lookup.key_of_row, lookup.key_of_row[is_action_independent])
        # Beliefs name no action, and their variety comes from the rollouts, so all are kept.
        keep_mask = is_action_independent | ~key_has_independent | (self.column == "belief")
        return np.unique(self.grounding.sentence_of_row[keep_mask])

    @cached_property
    def _sampled_messages(self) -> tuple[Vectors, Indices]:
        """Messages of the trained policy, [M, message_dim], and their senders, [M]."""
        samples = takewhile(lambda sample: sample.is_on_policy, sample_messages(self.trained))
        pairs = [(sample.messages, sample.senders) for sample in samples]
        messages, senders = map(np.concatenate, zip(*pairs, strict=True))
        return messages, senders

    @cached_property
    def _sentence_targets(self) -> tuple[Vectors, Vectors]:
        """The unit embeddings of the dataset's sentences, and the target meaning of each."""
        grounding, lookup = self.grounding, self.grounding.lookup
        if self.has_meaning_head:
            key_meanings = self.key_meanings
        else:
            key_meanings = self._token_meanings[self._token_of_key]
        messages = self.dataset.texts("message")
        sentence_indices = messages.index[lookup.rows]
        has_message = sentence_indices >= 0
        unique_indices, groups = np.unique(sentence_indices[has_message], return_inverse=True)
        row_meanings = key_meanings[lookup.key_of_row[has_message]]
        embeddings = [messages.embeddings[unique_indices]]
        targets = [_compute_centroids(row_meanings, groups, len(unique_indices))]
        if not self.has_meaning_head:
            # A belief may derive from a received message and not from the key's observation, so
            # its target is its own vector.
            embeddings.append(lookup.texts.embeddings)
            targets.append(grounding.vectors)
        return normalize(np.concatenate(embeddings)), np.concatenate(targets)

    @cached_property
    def _token_of_key(self) -> Indices:
        targets = compute_token_targets(self.grounding, self.dataset.frame, self.team.settings)
        return targets.argmax(axis=1)

    @cached_property
    def _token_meanings(self) -> Vectors:
        """[1 + vocabulary_size, language_dim]. Row 0 is silence."""
        grounding = self.grounding
        tokens = self._token_of_key[grounding.lookup.key_of_row]
        beliefs = grounding.vectors[grounding.sentence_of_row]
        return _compute_centroids(beliefs, tokens, 1 + self.team.message_dim)
