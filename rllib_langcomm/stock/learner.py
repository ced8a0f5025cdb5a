"""Trains a method's modules inside PPO's learner, which still trains any other module."""

from collections.abc import Callable
from typing import Any, override

import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2

from rllib_langcomm.learner import CatalogLearner
from rllib_langcomm.stock.envs import LANGCOMM_KEY
from rllib_langcomm.stock.modules import StockModule
from rllib_langcomm.stock.records import BatchAdapter
from rllib_langcomm.training.catalog import TeamCatalog


class ConvertToTeamBatch(ConnectorV2):
    """Converts each `StockModule`'s batch to [B, T, N, ...], and runs the method's connectors."""

    def __init__(
        self, adapter: BatchAdapter, get_catalog: Callable[[str], TeamCatalog | None]
    ) -> None:
        super().__init__()
        self.adapter, self.get_catalog = adapter, get_catalog

    @override
    @torch.no_grad()
    def __call__(self, *, rl_module: Any, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        for module_id in batch:
            if (catalog := self.get_catalog(module_id)) is None:
                continue
            module = rl_module[module_id].unwrapped()
            team_batch = self.adapter(module, batch[module_id], catalog.context.env)
            for connector in catalog.connectors:
                connector(rl_module=rl_module, batch={module_id: team_batch}, **kwargs)
            batch[module_id] = team_batch
        return batch


class StockMixin(CatalogLearner):
    """Precedes PPO's learner class, or a user's subclass, in the method resolution order."""

    @override
    def build(self) -> None:
        if self._is_built:
            return
        self._method = self.config.learner_config_dict[LANGCOMM_KEY]
        self._catalogs: dict[str, TeamCatalog] = {}
        super().build()
        self._learner_connector.append(ConvertToTeamBatch(self._method.adapter, self.get_catalog))

    @override
    def get_catalog(self, module_id: str) -> TeamCatalog | None:
        if module_id not in self._catalogs:
            if module_id not in self.module:
                return None
            if not isinstance(self.module[module_id].unwrapped(), StockModule):
                return None
            config = self.config.get_config_for_module(module_id)
            self._catalogs[module_id] = self._method.build_catalog(config)
        return self._catalogs[module_id]
