"""One agent's network. Its only inputs are the agent's observation, inbox and recurrent state."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from langcomm_envs.errors import check_names
from rllib_langcomm import columns as col
from rllib_langcomm.networks.encoders import ENCODERS
from rllib_langcomm.networks.heads import Head
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.networks.layers import make_hidden_layers, make_linear
from rllib_langcomm.networks.listeners import LISTENERS
from rllib_langcomm.networks.precision import apply_autocast, get_matmul_dtype, use_exact_matmuls
from rllib_langcomm.networks.recurrent import Gru
from rllib_langcomm.networks.shape import TeamShape
from rllib_langcomm.networks.speakers import SPEAKERS

INPUT_PROJECTIONS = "input_projections"
"""The key of the GRU's inbox-independent input projections, a list of `IndexedTensor`."""


class Agent(nn.Module):
    """The network of the n agents in `agent_slice`.

    Tensors are [B, T, n, ...], except for inboxes, which hold the messages of all N agents.
    """

    def __init__(self, shape: TeamShape, agent_slice: slice, heads: Iterable[type[Head]]) -> None:
        super().__init__()
        settings, hidden_size = shape.settings, shape.settings.hidden_size
        check_names("speaker", [settings.speaker], SPEAKERS)
        check_names("listener", [settings.listener], LISTENERS)
        self.agent_slice, self.distribution = agent_slice, shape.distribution
        self.settings = settings
        self.previous_action_count = shape.distribution.count_previous_actions(shape.actions)
        self.encoder = ENCODERS[settings.encoder](shape)
        self.speaker = SPEAKERS[settings.speaker](settings)
        self.observation_projection = make_linear(hidden_size, 3 * hidden_size, bias=False)
        # One row per pair of agent index and previous action (0 for none).
        self.agent_action_embedding = nn.Embedding(
            (agent_slice.stop - agent_slice.start) * self.previous_action_count, 3 * hidden_size
        )
        nn.init.normal_(self.agent_action_embedding.weight, std=0.3)
        self.gru = Gru(hidden_size)
        if self.speaker.width:
            self.listener = LISTENERS[settings.listener](shape, self.speaker.width)
            self.message_projection = make_linear(hidden_size, 3 * hidden_size, bias=False)
        if settings.rounds:
            self.round_gru = Gru(hidden_size)
        self.trunk = nn.Sequential(*make_hidden_layers(*[hidden_size] * (settings.head_layers + 1)))
        policy_dim = shape.distribution.get_output_dim(shape.actions)
        self.policy = make_linear(hidden_size, policy_dim, gain=0.01)
        self.critic = make_linear(hidden_size, shape.critics, gain=0.1)
        self.heads = nn.ModuleDict({head.writes: head(shape, self.speaker.width) for head in heads})

    def copy_for_agent(self, agent_index: int) -> Self:
        """Returns a copy that controls only `agent_index`, which must be in `agent_slice`."""
        agent = deepcopy(self)
        agent.agent_slice = slice(agent_index, agent_index + 1)
        embeddings = agent.agent_action_embedding.weight.detach().split(self.previous_action_count)
        rows = embeddings[agent_index - self.agent_slice.start]
        agent.agent_action_embedding = nn.Embedding.from_pretrained(rows.clone())
        return agent

    def encode_observations(self, obs: Tensor) -> IndexedTensor:
        with use_exact_matmuls(obs.device):
            return IndexedTensor.deduplicate(obs).map(self.encoder)

    def encode_messages(self, inbox: Tensor) -> IndexedTensor:
        """Applies the listener, and returns one row per agent or per team.

        `inbox` is the team's, [B, T, N, message_dim], or has a receiver axis before the senders.
        """
        if inbox.ndim == 4:
            return self._encode_inbox(inbox, self.agent_slice)
        receivers = range(self.agent_slice.start, self.agent_slice.stop)
        features = [self._encode_inbox(inbox[:, :, i], slice(i, i + 1)) for i in receivers]
        return IndexedTensor.concatenate(features, axis=2)

    def _encode_inbox(self, inbox: Tensor, receivers: slice) -> IndexedTensor:
        # Equal symbols from different speakers each need their own gradient.
        can_deduplicate = self.speaker.discrete and not inbox.requires_grad
        to_indexed = IndexedTensor.deduplicate if can_deduplicate else IndexedTensor.from_dense
        inboxes = to_indexed(inbox.unsqueeze(2))
        features = self._apply_autocast(lambda rows: self.listener(rows, receivers), inboxes).values
        rows_per_inbox = features.shape[1]
        index = inboxes.index * rows_per_inbox + torch.arange(rows_per_inbox, device=inbox.device)
        return IndexedTensor(features.flatten(0, 1), index, inboxes.needs_gather)

    def project_inputs(self, obs: Tensor, last_action: Tensor) -> dict[str, Any]:
        """Returns `FEATURES` and `INPUT_PROJECTIONS`."""
        features = self.encode_observations(obs)
        local_indices = torch.arange(obs.shape[2], device=obs.device)
        embeddings = IndexedTensor(
            self.agent_action_embedding.weight,
            local_indices * self.previous_action_count + last_action,
        )
        return {
            col.FEATURES: features,
            INPUT_PROJECTIONS: [features.map(self.observation_projection), embeddings],
        }

    def unroll_rnn(
        self,
        input_projections: Sequence[IndexedTensor],
        inbox: Tensor | None,
        hidden_state: Tensor,
        first: Tensor,
    ) -> dict[str, Any]:
        """Unrolls the GRU from `hidden_state`, [B, n, hidden].

        Returns `BELIEFS`, and also `HEARD` if `inbox` is given.
        """
        if inbox is None:
            dtype = self._get_matmul_dtype(hidden_state)
            return {col.BELIEFS: self.gru(input_projections, hidden_state, first, dtype)}
        inbox_features = self.encode_messages(inbox)
        inbox_projection = self._apply_autocast(self.message_projection, inbox_features)
        return {col.HEARD: inbox_features} | self.unroll_rnn(
            [*input_projections, inbox_projection], None, hidden_state, first
        )

    def update_latent(self, latent: Tensor, inbox: Tensor) -> Tensor:
        """Runs one level of InfoPG's k-level reasoning on the previous level's messages."""
        projection = self._apply_autocast(self.message_projection, self.encode_messages(inbox))
        # Each time step is a separate sequence of length 1.
        index = projection.index.expand(latent.shape[:3]).flatten(0, 1).unsqueeze(1)
        first = latent.new_zeros(index.shape[:2], dtype=torch.bool)
        return self.round_gru(
            [IndexedTensor(projection.values, index)],
            latent.flatten(0, 1),
            first,
            self._get_matmul_dtype(latent),
        ).view_as(latent)

    def compute_replay_meanings(self, obs: Tensor) -> IndexedTensor:
        """Returns `MEANINGS` of the messages for `obs`, which need not belong to an episode."""
        noise = torch.rand(*obs.shape[:3], self.speaker.noise_width, device=obs.device)
        speaker_output = self.speaker(IndexedTensor.from_dense(obs).map(self.encoder), noise, None)
        return self.heads[col.MEANINGS](speaker_output, self.agent_slice)

    def compute_policy_and_value(self, latent: Tensor, action_mask: Tensor) -> dict[str, Any]:
        """Returns `LOG_POLICY` and `VALUES` for `latent`, [B, T, n, hidden]."""
        # One matmul serves both small output layers. Its input is 2-D, so autograd does not copy.
        weight = torch.cat([self.policy.weight, self.critic.weight])
        bias = torch.cat([self.policy.bias, self.critic.bias])
        hidden = apply_autocast(self._get_matmul_dtype(latent), self.trunk, latent.flatten(0, 2))
        outputs = torch.addmm(bias, hidden, weight.T)
        split_sizes = [self.policy.out_features, self.critic.out_features]
        logits, values = outputs.unflatten(0, latent.shape[:3]).split(split_sizes, dim=-1)
        return {
            col.LOG_POLICY: self.distribution.build_policy(logits, action_mask),
            col.VALUES: values,
        }

    def _get_matmul_dtype(self, inputs: Tensor) -> torch.dtype:
        """Uses bfloat16 only when gradients are enabled; inference is float32 on every CPU."""
        allow_bfloat16 = self.settings.bfloat16 and torch.is_grad_enabled()
        return get_matmul_dtype(inputs, self.settings.hidden_size, allow_bfloat16)

    def _apply_autocast(
        self, layers: Callable[[Tensor], Tensor], inputs: IndexedTensor
    ) -> IndexedTensor:
        # The number of deduplicated rows varies, and each new shape would build a bfloat16 kernel.
        values = inputs.values
        dtype = values.dtype if inputs.needs_gather else self._get_matmul_dtype(values)
        return inputs.map(partial(apply_autocast, dtype, layers))
