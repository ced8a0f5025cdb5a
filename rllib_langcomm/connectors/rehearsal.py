"""A replay buffer that keeps messages grounded for observations the policy no longer visits."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar, override

import numpy as np
import torch
from torch import Tensor

from langcomm_data.storage.texts import TextColumn
from rllib_langcomm import columns as col
from rllib_langcomm.connectors.base import RecordConnector
from rllib_langcomm.connectors.targets import TargetTable
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.language.lookup import MISS
from rllib_langcomm.networks.team import Team
from rllib_langcomm.utils.devices import is_host

MAX_SLOTS = 4096
"""The maximum number of observations in one network's buffer."""
MAX_BUFFER_ELEMENTS = 2**23
"""Limits the total size of those observations."""


class SampleObservationReplay(RecordConnector):
    """Adds one past observation of the agent's network, and its target, per env and agent.

    Every lookup key has the same number of buffer slots, which hold its most recent observations,
    so rare and frequent keys are sampled about equally often.
    """

    reads = frozenset({col.OBS, col.MESSAGE_LOOKUP_INDICES})
    writes = frozenset({col.REPLAY_OBS, col.REPLAY_TARGETS})
    text: ClassVar[TextColumn] = "message"

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._rng = np.random.default_rng(self.settings.seed)
        self._buffer: dict[str, Tensor] = {}
        """`obs` and the lookup's `entries`, each [networks, slots, ...]."""

    @override
    def compute(
        self, batch: Mapping[str, Any], team: Team, metrics: dict[str, Any]
    ) -> dict[str, Tensor]:
        (num_envs, _, num_agents), device = batch[col.MASK].shape, batch[col.MASK].device
        network_count = 1 if team.shape.shared else num_agents
        self._allocate_buffer(batch[col.OBS], network_count)
        network_indices = torch.arange(num_agents, device=device) % network_count
        self._store_observations(batch, network_indices)
        filled_counts = (self._buffer["entries"] != MISS).cumsum(1)[network_indices]
        ranks = self._sample_integers(filled_counts[:, -1:].clamp(min=1), num_envs)
        # An empty buffer gives slot 0: a miss, which adds no loss.
        slots = torch.searchsorted(filled_counts, ranks + 1) % filled_counts.shape[1]
        index = network_indices, slots.T.contiguous().unsqueeze(1)
        return {
            col.REPLAY_OBS: self._buffer["obs"][index],
            col.REPLAY_TARGETS: self._table.gather_targets(self._buffer["entries"][index]),
        }

    @cached_property
    def _table(self) -> TargetTable:
        return TargetTable(self.context.get_grounding(self.text).entry_means)

    def _allocate_buffer(self, obs: Tensor, network_count: int) -> None:
        """Creates the buffer, or moves a restored one to the device of `obs`."""
        if not self._buffer:
            capacity = min(MAX_SLOTS, MAX_BUFFER_ELEMENTS // obs.shape[3:].numel() + 1)
            self._buffer = {
                "obs": obs.new_zeros(network_count, capacity, *obs.shape[3:]),
                "entries": torch.full((network_count, capacity), MISS),
            }
        self._buffer = {name: values.to(obs.device) for name, values in self._buffer.items()}

    def _sample_integers(self, upper_bounds: Tensor, count: int) -> Tensor:
        """Returns `count` uniform integers below each of `upper_bounds`, [M, 1]: [M, count]."""
        shape, device = (len(upper_bounds), count), upper_bounds.device
        if not is_host(device):
            return torch.randint(2**31 - 1, shape, device=device) % upper_bounds
        samples = [self._rng.integers(bound, size=count) for (bound,) in upper_bounds.tolist()]
        return torch.from_numpy(np.stack(samples))

    def _store_observations(self, batch: Mapping[str, Any], network_indices: Tensor) -> None:
        """Writes into each slot the first observation of the batch that is assigned to it."""
        keys, entries = batch[col.MESSAGE_LOOKUP_INDICES].unbind(-1)
        capacity, row_count = self._buffer["entries"].shape[1], keys.numel()
        key_count = len(self.context.get_grounding(self.text).lookup.keys)
        slots_per_key = max(capacity // key_count, 1)
        offsets = self._sample_integers(keys.new_full((1, 1), slots_per_key), row_count)
        slots = (keys * slots_per_key + offsets.view_as(keys)) % capacity
        flat_slots = (network_indices * capacity + slots).flatten()
        # Row `row_count` stands for no observation.
        is_hit = (batch[col.MASK] & (entries != MISS)).flatten()
        rows = torch.arange(row_count, device=keys.device).masked_fill_(~is_hit, row_count)
        first_rows = rows.new_full((self._buffer["entries"].numel(),), row_count)
        first_rows.scatter_reduce_(0, flat_slots, rows, "amin")
        is_written, first_rows = first_rows < row_count, first_rows % row_count
        for name, values in (("obs", batch[col.OBS]), ("entries", entries)):
            stored = self._buffer[name].view(len(first_rows), -1)
            candidates = values.reshape(row_count, -1).index_select(0, first_rows)
            torch.where(is_written.unsqueeze(1), candidates, stored, out=stored)

    @override
    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        # These keys, and those of the buffer, are stored in checkpoints.
        arrays = {name: values.cpu().numpy() for name, values in self._buffer.items()}
        return deepcopy({"memory": arrays, "rng": self._rng})

    @override
    def set_state(self, state: dict[str, Any]) -> None:
        self._buffer = {name: torch.tensor(array) for name, array in state["memory"].items()}
        self._rng = deepcopy(state["rng"])


# Stored in version 1 pickles of methods that a script defines.
Remembered = SampleObservationReplay
