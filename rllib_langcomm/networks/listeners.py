"""Listeners: modules that encode an inbox as features.

A custom listener is an `nn.Module` with the constructor and `forward` signatures of the classes
here, registered in `LISTENERS`.
"""

from typing import override

from torch import Tensor, nn

from rllib_langcomm.networks.layers import make_linear, make_mlp
from rllib_langcomm.networks.shape import TeamShape


class ConcatListener(nn.Module):
    """GLC's listener (section 4.1): a three-layer MLP on the concatenated message embeddings.

    The inbox includes the agent's own message, so all agents share one feature vector.

    Args:
        shape: The team's dimensions and settings.
        message_dim: The number of elements in a message.
    """

    embedding_width = 32

    def __init__(self, shape: TeamShape, message_dim: int) -> None:
        super().__init__()
        hidden_size = shape.settings.hidden_size
        self.embedding = make_linear(message_dim, self.embedding_width, bias=False)
        input_dim = shape.agents * self.embedding_width
        self.layers = make_mlp(input_dim, hidden_size, hidden_size, hidden_size)
        # With a zero bias, an empty inbox would give zeros, where LayerNorm's gradient explodes.
        nn.init.normal_(self.layers[-1].get_parameter("bias"), std=0.3)
        self.norm = nn.LayerNorm(hidden_size)

    @override
    def forward(self, inbox: Tensor, agent_slice: slice) -> Tensor:
        """Encodes M inboxes.

        Args:
            inbox: The messages of all agents, [M, N, message_dim]. Zeros mean no message.
            agent_slice: The indices of the n agents that use this network.

        Returns:
            Features that all n agents share, [M, 1, hidden_size].
        """
        return self.norm(self.layers(self.embedding(inbox).flatten(1))).unsqueeze(1)


class MeanListener(nn.Module):
    """CommNet's listener: a linear projection of the mean of the teammates' messages.

    Args:
        shape: The team's dimensions and settings.
        message_dim: The number of elements in a message.
    """

    def __init__(self, shape: TeamShape, message_dim: int) -> None:
        super().__init__()
        self.projection = make_linear(message_dim, shape.settings.hidden_size)

    @override
    def forward(self, inbox: Tensor, agent_slice: slice) -> Tensor:
        """Encodes M inboxes.

        Args:
            inbox: The messages of all agents, [M, N, message_dim]. Zeros mean no message.
            agent_slice: The indices of the n agents that use this network.

        Returns:
            The features of each of the n agents, [M, n, hidden_size].
        """
        teammate_sum = inbox.sum(1, keepdim=True) - inbox[:, agent_slice]
        return self.projection(teammate_sum / max(inbox.shape[1] - 1, 1))


LISTENERS: dict[str, type[nn.Module]] = {"concat": ConcatListener, "mean": MeanListener}
"""The listener class for each value of the `listener` setting."""
