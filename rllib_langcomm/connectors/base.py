"""The base class of the connectors that add columns to a train batch."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, override

import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from torch import Tensor

from langcomm_data.storage.texts import TextColumn
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.networks.team import Team


class RecordConnector(ConnectorV2):
    """A Learner connector that adds columns to a recorded [batch, time, agent] train batch.

    A subclass sets `reads` and `writes`, implements `compute`, and is listed in the config's
    `connectors`. It runs only if a loss term or a later connector reads one of its columns.

    Args:
        context: The run's settings, env and dataset.

    Attributes:
        writes: The columns that `compute` returns.
        reads: The columns that `compute` requires. They are validated before training starts.
        text: The dataset column that the connector requires, or None.
        capturable: Whether a CUDA graph may replay `compute`; see `LossTerm.capturable`.
        context: The constructor's argument.
        settings: The run's settings.
    """

    writes: ClassVar[frozenset[str]]
    reads: frozenset[str] = frozenset()
    text: ClassVar[TextColumn | None] = None
    capturable: ClassVar[bool] = False

    def __init__(self, context: RunContext) -> None:
        super().__init__()
        self.context, self.settings = context, context.settings

    @abstractmethod
    def compute(
        self, batch: Mapping[str, Any], team: Team, metrics: dict[str, Any]
    ) -> dict[str, Tensor]:
        """Computes the new columns, with gradients disabled.

        Args:
            batch: One module's train batch, with the columns of the preceding connectors.
            team: That module's networks.
            metrics: An output dict. Its numbers and scalar tensors are reported among the
                Learner's metrics.

        Returns:
            A tensor for each column in `writes`.
        """

    @override
    @torch.no_grad()
    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], metrics: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        for module_id, module_batch in batch.items():
            module_metrics: dict[str, Any] = {}
            team = rl_module[module_id].unwrapped().team
            module_batch |= self.compute(module_batch, team, module_metrics)
            if metrics is not None:
                values = {name: float(value) for name, value in module_metrics.items()}
                metrics.log_dict(values, key=module_id, reduce="mean")
        return batch
