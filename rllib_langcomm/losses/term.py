"""The base class of loss terms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from rllib_langcomm.networks.heads import Head
from rllib_langcomm.settings import Settings


class LossTerm(ABC):
    """One summand of the total loss.

    A subclass sets the attributes below, implements `__call__`, and is listed in the config's
    `losses`. Its heads, and the connectors that write its columns, are built only if `is_on`.

    Args:
        settings: The run's settings, available as `self.settings`.

    Attributes:
        name: The loss is logged as `<name>_loss`, and its weight as `<name>_weight`.
        weight: The name of the setting that holds the weight or its schedule; None for weight 1.
        heads: The auxiliary networks that the term requires.
        reads: The columns that `__call__` requires from the rollout, networks, heads or
            connectors. They are validated before training starts.
        scale: A constant factor of the weight.
        capturable: Set it to True if a CUDA graph may replay `__call__`, which then runs no Python:
            it must not read a tensor's value (`item()`, `if tensor`, a boolean index), create a
            tensor from host data, or keep state outside of tensors that it updates in place.
            Training on a GPU runs eagerly unless every user-defined component sets it.
    """

    name: ClassVar[str]
    weight: ClassVar[str | None] = None
    heads: ClassVar[tuple[type[Head], ...]] = ()
    reads: frozenset[str]
    scale = 1.0
    capturable: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    def is_on(self) -> bool:
        """Whether the term is enabled; by default, whether its weight is ever above 0."""
        return self.weight is None or self.settings.is_on(self.weight)

    @abstractmethod
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        """Computes the loss on one minibatch.

        Args:
            batch: The minibatch and the network outputs, keyed by the names in `columns`.
            metrics: An output dict. Its scalar tensors are reported among the Learner's metrics.

        Returns:
            The unweighted loss, a scalar tensor.
        """


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Averages `values` over the positions that `mask` selects.

    Args:
        values: The tensor to average.
        mask: Booleans or counts, with the shape of `values`.

    Returns:
        The mean weighted by `mask`, a scalar tensor; 0 if `mask` is all zeros.
    """
    return (values * mask).sum() / mask.sum().clamp(min=1)
