"""The team as an RLModule."""

from typing import Any, override

import torch
from ray.rllib.core.rl_module.torch import TorchRLModule

from rllib_langcomm.checkpoints.migration import migrate_keys
from rllib_langcomm.networks.team import Team
from rllib_langcomm.utils.allocator import reuse_freed_memory


class TeamModule(TorchRLModule):
    """Takes batches, [batch, time, agent, ...]. Its `model_config` holds `shape` and `heads`."""

    @override
    def setup(self) -> None:
        # With a seed RLlib asks for deterministic algorithms, and torch then writes NaN into every
        # new tensor, a debugging aid that only slows training down.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        reuse_freed_memory()
        heads = () if self.inference_only else self.model_config["heads"]
        self.team = Team(self.model_config["shape"], heads)

    @override
    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(migrate_keys(state))

    @override
    def get_initial_state(self) -> dict[str, Any]:
        return {name: values[0] for name, values in self.team.get_initial_state(1).items()}

    @override
    def _forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self.team.act(batch, explore=False)

    @override
    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self.team.act(batch)

    @override
    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self.team(batch)
