"""The autoencoder's loss (GLC, section 4.1; AEComm; VQ-VIB's informativeness)."""

from collections.abc import Mapping
from typing import Any, override

from torch import Tensor

from rllib_langcomm import columns as col
from rllib_langcomm.losses.term import LossTerm, masked_mean
from rllib_langcomm.networks.heads import Decoder
from rllib_langcomm.networks.indexed_tensor import IndexedTensor


def compute_reconstruction_loss(decoded: IndexedTensor, features: Tensor, mask: Tensor) -> Tensor:
    """Returns the mean squared error per element, so that one weight suits every `hidden_size`.

    `features` has the same rows as `decoded.values`. It is detached, as the encoder could otherwise
    lower the loss by shrinking it.
    """
    errors = (decoded.values - features.detach()).square().mean(-1)
    return masked_mean(errors, decoded.sum_by_row(mask))


class ReconstructionLoss(LossTerm):
    """The error of reconstructing the speaker's input from its message."""

    name, weight, heads = "reconstruction", "reconstruction_weight", (Decoder,)
    reads = frozenset({col.DECODED, col.SOURCE})

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        decoded, features = batch[col.DECODED], batch[col.SOURCE].values
        return compute_reconstruction_loss(decoded, features, batch[col.MASK])


# Stored in version 1 pickles of methods that a script defines.
Reconstruction = ReconstructionLoss
