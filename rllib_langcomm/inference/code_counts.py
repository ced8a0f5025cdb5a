"""Counts the situations in which each code is sent, and pools the counts of rare codes."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from langcomm_envs.keys import NULL
from rllib_langcomm import columns as col
from rllib_langcomm.inference.calibration import MessageSample
from rllib_langcomm.inference.facts import MIN_SAMPLE_COUNT
from rllib_langcomm.inference.language_map import LanguageMap, find_nearest
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors, normalize
from rllib_langcomm.networks.team import Team
from rllib_langcomm.utils.unique_rows import canonicalize_rows, find_unique_rows

MAX_CLUSTERS = 128
"""For a team with no phi."""


class CodeCounts:
    """Selects, for any code, the sampled messages on which its facts are measured.

    It takes the first of these groups that has `MIN_SAMPLE_COUNT` messages:

    1. The sender's messages with this code, under the trained policy.
    2. Its network's messages with this code, under the random policy too.
    3. Its network's rare codes in the same cluster.
    4. With phi only, all its network's codes in that cluster.

    A cluster holds the codes that phi maps nearest to one dataset key or, with no phi, those
    nearest to one of the commonest codes. Tokens have no order, and so no clusters.
    """

    def __init__(
        self,
        team: Team,
        samples: Iterable[MessageSample],
        compute_situations: Callable[..., Indices],
        phi: LanguageMap | None,
    ) -> None:
        self._team, self._phi = team, phi
        parts = [
            (
                sample.senders,
                np.full(len(sample.senders), sample.is_on_policy),
                canonicalize_rows(sample.messages),
                compute_situations(sample.obs, sample.senders),
            )
            for sample in samples
        ]
        self._senders, self._is_on_policy, messages, situations = map(
            np.concatenate, zip(*parts, strict=True)
        )
        unique_rows, self._code_of_message = find_unique_rows(messages)
        self.codes: Vectors = messages[unique_rows]
        self._code_ids = {code.tobytes(): index for index, code in enumerate(self.codes)}
        unique_rows, self._situation_of_message = find_unique_rows(situations)
        self.situations: Indices = situations[unique_rows]
        self.count_on_policy = cache(self._count_on_policy)
        self._get_groups = cache(self._count_groups)
        self._get_network_groups = cache(self._count_network_groups)

    def select_groups(self, sender: int, codes: Vectors) -> tuple[sparse.csr_array, Indices]:
        """Returns counts, [groups, situations], and the group of each code, or `NULL`."""
        codes, code_count = canonicalize_rows(codes), len(self.codes)
        code_ids = np.array([self._code_ids.get(code.tobytes(), NULL) for code in codes])
        network_index = 0 if self._team.shape.shared else sender
        counts, sizes, centres = self._get_groups(sender)
        clusters = self._assign_clusters(network_index, codes, centres)
        candidates = [(code_ids, 0), (code_ids, code_count), (clusters, 2 * code_count)]
        if self._phi:
            candidates.append((clusters, 2 * code_count + len(centres)))
        groups = np.full(len(codes), NULL)
        for ids, offset in reversed(candidates):
            is_measurable = (ids != NULL) & (sizes[offset + ids] >= MIN_SAMPLE_COUNT)
            groups[is_measurable] = offset + ids[is_measurable]
        return counts, groups

    def count_network(self, sender: int) -> sparse.csr_array:
        """Returns [codes, situations] over all agents of `sender`'s network, and both policies."""
        return self._count((self._senders == sender) | self._team.shape.shared)

    def _count_on_policy(self, sender: int) -> sparse.csr_array:
        """Returns [codes, situations]."""
        return self._count(self._is_on_policy & (self._senders == sender))

    def _count(self, mask: NDArray[np.bool_]) -> sparse.csr_array:
        coordinates = (self._code_of_message[mask], self._situation_of_message[mask])
        shape = (len(self.codes), len(self.situations))
        return sparse.csr_array((np.ones(mask.sum()), coordinates), shape)

    def _count_groups(self, sender: int) -> tuple[sparse.csr_array, NDArray[np.float64], Vectors]:
        """Returns the counts of all groups, their totals, and the clusters' centres."""
        network_counts, centres = self._get_network_groups(0 if self._team.shape.shared else sender)
        counts = sparse.vstack([self.count_on_policy(sender), network_counts], format="csr")
        return counts, counts.sum(axis=1), centres

    def _count_network_groups(self, network_index: int) -> tuple[sparse.csr_array, Vectors]:
        """Returns the counts of groups 2, 3 and 4, stacked, and the clusters' centres."""
        counts = self.count_network(network_index)
        sizes = counts.sum(axis=1)
        if self._phi:
            centres = self._phi.key_meanings
        else:
            # The shuffle breaks ties between floats, which are all sent once.
            ids = np.random.default_rng(0).permutation(np.flatnonzero(sizes))
            commonest = ids[np.argsort(-sizes[ids], kind="stable")[:MAX_CLUSTERS]]
            centres = normalize(self.codes[commonest])
        clusters = self._assign_clusters(network_index, self.codes, centres)
        members = np.flatnonzero(clusters != NULL)
        is_rare = sizes[members] < MIN_SAMPLE_COUNT
        memberships = (
            sparse.csr_array((weights, (clusters[members], members)), (len(centres), len(sizes)))
            for weights in (is_rare * 1.0, np.ones(len(members)))
        )
        return sparse.vstack([counts, *(matrix @ counts for matrix in memberships)]), centres

    def _assign_clusters(self, network_index: int, codes: Vectors, centres: Vectors) -> Indices:
        if not len(centres) or col.TOKENS in self._team.agents[0].speaker.writes:
            return np.full(len(codes), NULL)
        vectors = self._phi.compute_meanings(network_index, codes) if self._phi else codes
        return np.where(codes.any(axis=1), find_nearest(vectors, centres), NULL)
