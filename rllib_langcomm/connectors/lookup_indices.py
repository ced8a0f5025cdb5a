"""Looks up each agent's observation and action in the dataset, once for all later connectors."""

from collections.abc import Mapping
from typing import Any, ClassVar, override

import numpy as np
import torch
from torch import Tensor

from langcomm_data.storage.texts import TextColumn
from langcomm_envs.keys import get_agent_indices
from rllib_langcomm import columns as col
from rllib_langcomm.connectors.base import RecordConnector
from rllib_langcomm.language.device_lookup import DeviceLookup, can_tabulate_keys
from rllib_langcomm.language.lookup import MISS, Lookup
from rllib_langcomm.losses.term import masked_mean
from rllib_langcomm.networks.team import Team
from rllib_langcomm.utils.devices import is_host


class AddLookupIndices(RecordConnector):
    """Adds the key index and entry index, [B, T, N, 2], in the lookup of dataset column `text`."""

    reads = frozenset({col.OBS, col.ACTIONS})
    text: ClassVar[TextColumn]
    _device_lookup: DeviceLookup | None = None

    @override
    def compute(
        self, batch: Mapping[str, Any], team: Team, metrics: dict[str, Any]
    ) -> dict[str, Tensor]:
        mask, lookup = batch[col.MASK], self.context.get_grounding(self.text).lookup
        obs, actions = batch.get(col.RAW_OBS, batch[col.OBS]), batch[col.ACTIONS]
        env: Any = self.context.env
        if is_host(mask.device) or not can_tabulate_keys(env):
            indices = _find_indices_on_host(lookup, obs, actions, mask)
        else:
            if self._device_lookup is None or self._device_lookup.device != mask.device:
                self._device_lookup = DeviceLookup(lookup, env, mask.device)
            indices = self._device_lookup.find_indices(obs, actions, mask)
        metrics["lookup_hit_rate"] = masked_mean(indices[..., 1] != MISS, mask)
        return dict.fromkeys(self.writes, indices)


def _find_indices_on_host(lookup: Lookup, obs: Tensor, actions: Tensor, mask: Tensor) -> Tensor:
    keys = lookup.find_keys(obs.flatten(0, 2).cpu().numpy(), get_agent_indices(mask.cpu().numpy()))
    entries = lookup.find_entries(keys, actions.flatten(0, 2).cpu().numpy())
    indices = torch.from_numpy(np.stack([keys, entries], axis=-1))
    return indices.unflatten(0, mask.shape).to(mask.device)


class AddMessageLookupIndices(AddLookupIndices):
    """Adds `message_lookup_indices`, [B, T, N, 2]."""

    writes, text = frozenset({col.MESSAGE_LOOKUP_INDICES}), "message"


class AddBeliefLookupIndices(AddLookupIndices):
    """Adds `belief_lookup_indices`, [B, T, N, 2]."""

    writes, text = frozenset({col.BELIEF_LOOKUP_INDICES}), "belief"
