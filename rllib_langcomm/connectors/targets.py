"""Language targets for the lookup entry of each agent's observation and action."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, override

import torch
from torch import Tensor

from langcomm_data.storage.texts import TextColumn
from rllib_langcomm import columns as col
from rllib_langcomm.connectors.base import RecordConnector
from rllib_langcomm.language.space import Vectors
from rllib_langcomm.language.vocabulary import compute_token_targets
from rllib_langcomm.networks.team import Team


class TargetTable:
    """The target of each lookup entry, kept on the device that last read it."""

    def __init__(self, entry_targets: Vectors) -> None:
        self._targets = torch.from_numpy(entry_targets)

    def gather_targets(self, entries: Tensor) -> Tensor:
        """Returns `entry_targets[entries]`."""
        self._targets = self._targets.to(entries.device)
        return self._targets.index_select(0, entries.flatten()).unflatten(0, entries.shape)


class AddLookupTargets(RecordConnector):
    """Adds the row of `entry_targets` for each entry in the lookup indices column in `reads`."""

    text: ClassVar[TextColumn]

    @property
    def entry_targets(self) -> Vectors:
        """The target of each lookup entry; by default, the mean of its unit embeddings."""
        return self.context.get_grounding(self.text).entry_means

    @cached_property
    def _table(self) -> TargetTable:
        return TargetTable(self.entry_targets)

    @override
    def compute(
        self, batch: Mapping[str, Any], team: Team, metrics: dict[str, Any]
    ) -> dict[str, Tensor]:
        (indices_column,) = self.reads
        entries = batch[indices_column][..., 1]
        return dict.fromkeys(self.writes, self._table.gather_targets(entries))


class AddMessageTargets(AddLookupTargets):
    """Adds `message_targets`: the mean unit embedding of the matching dataset messages."""

    reads = frozenset({col.MESSAGE_LOOKUP_INDICES})
    writes = frozenset({col.MESSAGE_TARGETS})
    text = "message"


class AddBeliefTargets(AddLookupTargets):
    """Adds `belief_targets`: the mean unit embedding of the matching dataset beliefs."""

    reads = frozenset({col.BELIEF_LOOKUP_INDICES})
    writes = frozenset({col.BELIEF_TARGETS})
    text = "belief"


class AddTokenTargets(AddLookupTargets):
    """Adds `token_targets`: the token distribution of the matching dataset beliefs."""

    reads = frozenset({col.BELIEF_LOOKUP_INDICES})
    writes = frozenset({col.TOKEN_TARGETS})
    text = "belief"

    @cached_property
    @override
    def entry_targets(self) -> Vectors:
        grounding = self.context.get_grounding(self.text)
        key_targets = compute_token_targets(grounding, self.context.dataset.frame, self.settings)
        return grounding.lookup.compute_means(key_targets, grounding.lookup.key_of_row)


# Stored in version 1 pickles of methods that a script defines.
MessageTargets = AddMessageTargets
BeliefTargets = AddBeliefTargets
TokenTargets = AddTokenTargets
