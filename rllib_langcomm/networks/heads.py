"""Auxiliary networks for loss terms and analyses. Action selection does not use them."""

from collections.abc import Mapping
from typing import Any, ClassVar, override

import torch
from torch import Tensor, nn

from langcomm_envs.errors import InputError
from rllib_langcomm import columns as col
from rllib_langcomm.networks.indexed_tensor import IndexedTensor, sum_dense
from rllib_langcomm.networks.layers import make_linear, make_mlp
from rllib_langcomm.networks.shape import TeamShape


class Head(nn.Module):
    """An auxiliary network that computes one column for a loss term.

    A subclass sets `reads` and `writes`, implements `forward`, and is listed in `LossTerm.heads`.
    Each agent network gets its own instance.

    Args:
        shape: The team's dimensions and settings.
        message_dim: The number of elements in a message.

    Attributes:
        reads: The network output columns that `forward` requires.
        writes: The column that holds the result of `forward`.
        capturable: Whether a CUDA graph may replay `forward`; see `LossTerm.capturable`.
    """

    reads: ClassVar[frozenset[str]]
    writes: ClassVar[str]
    capturable: ClassVar[bool] = False

    def __init__(self, shape: TeamShape, message_dim: int) -> None:
        super().__init__()

    @override
    def forward(self, outputs: Mapping[str, Any], agent_slice: slice) -> Any:
        """Computes the column `writes`.

        Args:
            outputs: The output columns of this head's agent network, [B, T, n, ...].
            agent_slice: The indices of the n agents that use this network.

        Returns:
            A tensor, [B, T, n, ...], or an `IndexedTensor` that represents one.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement `forward`.")


class Phi(Head):
    """Maps a code into the language embedding space (GLC, section 4.3)."""

    reads, writes = frozenset({col.CODES}), col.MEANINGS

    def __init__(self, shape: TeamShape, message_dim: int) -> None:
        super().__init__(shape, message_dim)
        hidden_size, language_dim = shape.settings.hidden_size, shape.settings.language_dim
        self.layers: nn.Module = nn.Identity()
        if shape.settings.language_map == "mlp":
            self.layers = make_mlp(message_dim, hidden_size, hidden_size, language_dim)
        elif message_dim != language_dim:
            raise InputError(
                "`language_map: identity` requires a message size equal to `language_dim` "
                f"({language_dim}), got messages {message_dim} wide."
            )

    @override
    def forward(self, outputs: Mapping[str, Any], agent_slice: slice) -> IndexedTensor:
        return outputs[col.CODES].map(self.layers)


class Decoder(Head):
    """The decoder of the autoencoder (GLC, section 4.1)."""

    reads, writes = frozenset({col.CODES}), col.DECODED

    def __init__(self, shape: TeamShape, message_dim: int) -> None:
        super().__init__(shape, message_dim)
        hidden_size = shape.settings.hidden_size
        self.layers = make_mlp(message_dim, hidden_size, hidden_size, hidden_size)

    @override
    def forward(self, outputs: Mapping[str, Any], agent_slice: slice) -> IndexedTensor:
        return outputs[col.CODES].map(self.layers)


class TheoryOfMind(Head):
    """Predicts each teammate's next belief from an agent's observation, inbox and sent token.

    The output is [B, T, n, N - 1, belief_dim], in the order of `get_teammate_indices`.
    """

    reads, writes = frozenset({col.FEATURES, col.HEARD, col.TOKENS}), col.PREDICTED_BELIEFS
    hidden_dim = 64

    def __init__(self, shape: TeamShape, message_dim: int) -> None:
        super().__init__(shape, message_dim)
        settings = shape.settings
        if shape.agents < 2:
            raise InputError(
                "A theory-of-mind model requires an env with two or more agents, "
                f"got {shape.agents}."
            )
        uses_language = settings.tom_target == "language"
        belief_dim = settings.language_dim if uses_language else settings.hidden_size
        self.belief_shape = (shape.agents - 1, belief_dim)
        self.observation_layer = make_linear(settings.hidden_size, self.hidden_dim)
        self.message_layer = make_linear(settings.hidden_size, self.hidden_dim, bias=False)
        self.agent_embedding = nn.Embedding(shape.agents, self.hidden_dim)
        self.token_embedding = nn.Embedding(message_dim + 1, self.hidden_dim)
        self.output = make_linear(self.hidden_dim, (shape.agents - 1) * belief_dim)

    @override
    def forward(self, outputs: Mapping[str, Any], agent_slice: slice) -> Tensor:
        context = self._encode_context(outputs, agent_slice)
        return self._predict_beliefs(context, outputs[col.TOKENS])

    @torch.no_grad()
    def predict_counterfactual(
        self, outputs: Mapping[str, Any], agent_slice: slice, tokens: Tensor, token_probs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the prediction for `tokens`, and its mean under `token_probs`, [B, T, n, V]."""
        context = self._encode_context(outputs, agent_slice)
        embeddings = self.token_embedding.weight
        # The output layer is linear, so the mean is taken before it, once for all teammates.
        # relu(c + e) equals max(c, -e) + e, which saves one pass per token.
        mean, clamped = token_probs @ embeddings, torch.empty_like(context)
        for lower_bound, probability in zip(-embeddings, token_probs.split(1, dim=-1), strict=True):
            mean.addcmul_(torch.clamp(context, min=lower_bound, out=clamped), probability)
        return self._predict_beliefs(context, tokens), self._decode_beliefs(mean)

    def _encode_context(self, outputs: Mapping[str, Any], agent_slice: slice) -> Tensor:
        projections = [
            outputs[col.FEATURES].map(self.observation_layer),
            outputs[col.HEARD].map(self.message_layer),
        ]
        return sum_dense(projections).add_(self.agent_embedding.weight[agent_slice])

    def _predict_beliefs(self, context: Tensor, tokens: Tensor) -> Tensor:
        return self._decode_beliefs((context + self.token_embedding(tokens)).relu_())

    def _decode_beliefs(self, hidden: Tensor) -> Tensor:
        return self.output(hidden).unflatten(-1, self.belief_shape)


def get_teammate_indices(num_agents: int, device: torch.device | None = None) -> Tensor:
    """Returns [N, N - 1]: row i holds i + 1, ..., i + N - 1, modulo N."""
    agent_indices = torch.arange(num_agents, device=device)
    return (agent_indices[:, None] + agent_indices[1:]) % num_agents
