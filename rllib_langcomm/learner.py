"""The Learner: sums a catalog's scheduled loss terms, and applies the gradients."""

from abc import abstractmethod
from collections import ChainMap
from collections.abc import Sequence
from functools import cached_property
from typing import Any, override

import numpy as np
import torch
from ray.rllib.core import COMPONENT_OPTIMIZER, DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from rllib_langcomm.checkpoints.migration import migrate_keys
from rllib_langcomm.losses.term import LossTerm
from rllib_langcomm.training.catalog import TeamCatalog
from rllib_langcomm.training.device_metrics import FiniteCheck, MetricSums
from rllib_langcomm.training.optimizers import (
    adapt_optimizer_states,
    build_optimizers,
    set_learning_rate,
)
from rllib_langcomm.utils.process_group import restrict_process_group_to_loopback

CONNECTOR_STATE = "record_connectors"


class CatalogLearner(TorchLearner):
    """Trains the modules that have a catalog, and delegates the others to the next base class."""

    env_steps = 0

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._loss_weights: dict[str, Tensor] = {}
        """Each module's weights, [terms]. They are tensors, since a graph would freeze numbers."""
        if config.num_learners:
            restrict_process_group_to_loopback()

    @cached_property
    def _metric_sums(self) -> MetricSums:
        return MetricSums(self.device)

    @cached_property
    def _finite_check(self) -> FiniteCheck:
        return FiniteCheck(self.device)

    @abstractmethod
    def get_catalog(self, module_id: str) -> TeamCatalog | None:
        """Returns None for a module that is not a `TeamModule`."""

    @override
    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        if (catalog := self.get_catalog(module_id)) is None:
            super().configure_optimizers_for_module(module_id=module_id, config=config)
            return
        self._loss_weights[module_id] = torch.ones(len(catalog.terms), device=self.device)
        optimizers = build_optimizers(catalog.context.settings, self.module[module_id])
        for name, optimizer in optimizers.items():
            parameters = optimizer.param_groups[0]["params"]
            self.register_optimizer(
                module_id=module_id, optimizer_name=name, optimizer=optimizer, params=parameters
            )

    @override
    def set_state(self, state: dict[str, Any]) -> None:
        saved = dict(state.get(COMPONENT_OPTIMIZER, {}))
        for module_id in filter(self.get_catalog, self.module.keys()):
            names = [name for name in saved if saved[name]["module_id"] == module_id]
            optimizers = {
                name: self._named_optimizers[name] for name in self._module_optimizers[module_id]
            }
            saved |= adapt_optimizer_states({name: saved.pop(name) for name in names}, optimizers)
        super().set_state(state | {COMPONENT_OPTIMIZER: saved})

    @override
    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        # Every schedule is a function of this count, so it continues after a restore.
        super().before_gradient_based_update(timesteps=timesteps)
        self.env_steps = timesteps.get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0)
        for module_id in self.module.keys():  # noqa: SIM118
            if (catalog := self.get_catalog(module_id)) is None:
                continue
            settings, terms = catalog.context.settings, catalog.terms
            for _, optimizer in self.get_optimizers_for_module(module_id):
                set_learning_rate(optimizer, settings.at("lr", self.env_steps))
            weights = torch.tensor([self._get_scheduled_weight(term) for term in terms])
            weights *= torch.tensor([term.scale for term in terms])
            self._loss_weights[module_id].copy_(weights, non_blocking=True)

    def _get_scheduled_weight(self, term: LossTerm) -> float:
        return 1.0 if term.weight is None else term.settings.at(term.weight, self.env_steps)

    @override
    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        self._log_metric_sums()
        super().after_gradient_based_update(timesteps=timesteps)

    def _log_metric_sums(self) -> None:
        means_by_module = self._metric_sums.take_means()
        self._finite_check.raise_failure()
        for module_id, means in means_by_module.items():
            catalog: Any = self.get_catalog(module_id)
            weights = {
                f"{term.name}_weight": self._get_scheduled_weight(term) * term.scale
                for term in catalog.terms
                if term.weight is not None
            }
            self.metrics.log_dict(means | weights, key=module_id, reduce="mean")

    @staticmethod
    @override
    def _get_optimizer_lr(optimizer: torch.optim.Optimizer) -> float:
        return float(optimizer.param_groups[0]["lr"])

    @override
    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: dict[str, Any], fwd_out: dict[str, Any]
    ) -> Tensor:
        if (catalog := self.get_catalog(module_id)) is None:
            return super().compute_loss_for_module(
                module_id=module_id, config=config, batch=batch, fwd_out=fwd_out
            )
        data, terms = ChainMap(fwd_out, batch), catalog.terms
        metrics: dict[str, Any] = {}
        losses = torch.stack([term(data, metrics).reshape(()).to(self.device) for term in terms])
        self._finite_check.check_values([f"{term.name} loss" for term in terms], losses)
        metrics |= zip((f"{term.name}_loss" for term in terms), losses.detach(), strict=True)
        self._metric_sums.add_metrics(module_id, metrics)
        return (losses * self._loss_weights[module_id]).sum()

    @override
    def postprocess_gradients_for_module(
        self, *, module_id: str, config: Any = None, module_gradients_dict: dict[Any, Tensor]
    ) -> dict[Any, Tensor]:
        if (catalog := self.get_catalog(module_id)) is None:
            return super().postprocess_gradients_for_module(
                module_id=module_id, config=config, module_gradients_dict=module_gradients_dict
            )
        # Clips each network separately, as IPPO does.
        max_norm = catalog.context.settings.grad_clip or float("inf")
        norms = [
            torch.nn.utils.clip_grad_norm_(agent.parameters(), max_norm, foreach=True)
            for agent in self.module[module_id].unwrapped().team.agents
        ]
        mean_norm = torch.stack(norms).mean(0, keepdim=True)
        self._finite_check.check_values(["gradient norm"], mean_norm)
        self._metric_sums.add_metrics(module_id, {"gradient_norm": mean_norm})
        return module_gradients_dict


class TeamLearner(CatalogLearner):
    """The Learner of the vectorized pipeline, which has one module."""

    restore_count = 0

    @override
    def build(self) -> None:
        if self._is_built:
            return
        self.catalog: TeamCatalog = self.config.build_catalog()
        super().build()
        # The first connector is `RolloutsToBatch`.
        self.has_user_connectors = len(self._learner_connector.connectors) > 1
        for connector in self.catalog.connectors:
            self._learner_connector.append(connector)

    @override
    def get_catalog(self, module_id: str) -> TeamCatalog:
        return self.catalog

    @override
    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self._check_component(CONNECTOR_STATE, components, not_components):
            state[CONNECTOR_STATE] = {
                type(connector).__name__: connector.get_state()
                for connector in self.catalog.connectors
            }
        return state

    @override
    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.restore_count += 1
        for connector in self.catalog.connectors:
            if saved := migrate_keys(state.get(CONNECTOR_STATE, {})).get(type(connector).__name__):
                connector.set_state(saved)

    @override
    def apply_gradients(self, gradients_dict: dict[Any, Tensor]) -> None:
        # The gradients are already assigned and checked, which RLlib would repeat per tensor.
        for optimizer in self._named_optimizers.values():
            optimizer.step()

    # `DeviceTrainer` calls these parts of `update`. A graph can replay the first two.

    @torch.no_grad()
    def run_connectors(self, batch: dict[str, Any]) -> None:
        """Adds the columns of the method's connectors to `batch`."""
        metrics: dict[str, Any] = {}
        for connector in self.catalog.connectors:
            batch |= connector.compute(batch, self.module[DEFAULT_MODULE_ID].team, metrics)
        self._metric_sums.add_metrics(DEFAULT_MODULE_ID, metrics)

    def update_from_minibatch(self, minibatch: dict[str, Any]) -> Tensor:
        """Takes one gradient step, and returns the total loss."""
        _, losses, _ = self._update({DEFAULT_MODULE_ID: minibatch})
        return losses[DEFAULT_MODULE_ID].detach()

    def log_update(self, minibatch_sizes: Sequence[int], env_steps: int) -> None:
        """Advances RLlib's counters as its `update` does for a batch of `env_steps`."""
        self._weights_seq_no += 1
        for size in minibatch_sizes:
            rows = SampleBatch({SampleBatch.T: np.empty(size)})
            self._log_steps_trained_metrics(MultiAgentBatch({DEFAULT_MODULE_ID: rows}, env_steps))
