"""Counterfactual influence rewards: the effect of the sent token on each teammate."""

from collections.abc import Iterator, Mapping
from typing import Any, override

import torch
from torch import Tensor
from torch.nn import functional as F

from rllib_langcomm import columns as col
from rllib_langcomm.connectors.base import RecordConnector
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.losses.term import masked_mean
from rllib_langcomm.networks.agent import INPUT_PROJECTIONS
from rllib_langcomm.networks.heads import get_teammate_indices
from rllib_langcomm.networks.indexed_tensor import IndexedTensor, sum_dense
from rllib_langcomm.networks.layers import compute_cosine
from rllib_langcomm.networks.team import Team, concatenate_columns
from rllib_langcomm.utils.devices import is_host

MAX_CPU_CHUNK_ELEMENTS = 2**20
"""The size of one chunk of counterfactual hidden states. A larger one exceeds the CPU cache."""


def compute_predicted_influence(team: Team, batch: Mapping[str, Any]) -> Tensor:
    """Returns the summands of LG-ToM's equation 3, [B, T, N, N - 1].

    Each agent uses only its own theory-of-mind model.
    """
    influences = []
    for agent, inputs in zip(team.agents, team.encode_inputs(batch), strict=True):
        model: Any = agent.heads[col.PREDICTED_BELIEFS]
        tokens = batch[col.CHOICES][:, :, agent.agent_slice]
        token_probs = batch[col.SAMPLING_LOG_POLICY][:, :, agent.agent_slice].exp()
        conditional, marginal = model.predict_counterfactual(
            inputs, agent.agent_slice, tokens, token_probs
        )
        influences.append(1 - compute_cosine(conditional, marginal))
    return torch.cat(influences, dim=2)


def compute_true_influence(team: Team, batch: Mapping[str, Any], column: str) -> Tensor:
    """Evaluates the teammates' networks on every token, and returns [B, T, N, N - 1].

    For `column`=`BELIEFS` the influence is 1 - cos, LG-ToM's Intrinsic condition. For `LOG_POLICY`
    it is the KL divergence of Jaques et al. (2019). It is 0 at the last step of a fragment, which
    has no next observation.
    """
    outputs, mask = concatenate_columns(team.unroll(batch)), batch[col.MASK]
    num_agents = mask.shape[2]
    influences = outputs[column].new_zeros(*mask.shape, num_agents - 1)
    is_continuing = ~batch[col.FIRST][:, 1:]
    env_indices, times = _select_transitions(is_continuing)
    if not len(env_indices):
        return influences
    # The S selected steps, each with its next observation: [S, 1, N, ...].
    current, following = (env_indices, times, None), (env_indices, times + 1, None)
    transitions = {
        col.MESSAGES: batch[col.MESSAGES][current],
        col.SAMPLING_LOG_POLICY: batch[col.SAMPLING_LOG_POLICY][current],
        col.HIDDEN_STATE: outputs[col.BELIEFS][current],
        col.ACTION_MASK: batch[col.ACTION_MASK][following],
    }
    next_obs = batch[col.OBS][following]
    action_codes = team.shape.distribution.encode_previous_action(batch[col.ACTIONS][current])
    transitions[INPUT_PROJECTIONS] = [
        agent.project_inputs(
            next_obs[:, :, agent.agent_slice], action_codes[:, :, agent.agent_slice]
        )[INPUT_PROJECTIONS]
        for agent in team.agents
    ]
    next_outputs = outputs[column][env_indices, times + 1]
    next_mask = (mask[:, 1:] & is_continuing.unsqueeze(-1))[env_indices, times]
    for sender, receivers in enumerate(get_teammate_indices(num_agents, mask.device)):
        marginal = torch.empty_like(next_outputs)
        for chunk, agent_indices, mean in _marginalize_tokens(team, transitions, sender, column):
            marginal[chunk[:, None], agent_indices] = mean
        conditional, marginal = next_outputs[:, receivers], marginal[:, receivers]
        if column == col.LOG_POLICY:
            log_ratio = conditional - marginal.clamp(min=1e-30).log()
            influence = (conditional.exp() * log_ratio).sum(-1)
        else:
            influence = 1 - compute_cosine(conditional, marginal)
        influences[env_indices, times, sender] = influence * next_mask[:, receivers]
    return influences


def _select_transitions(is_continuing: Tensor) -> tuple[Tensor, ...]:
    """Returns the env and time indices of the continuing steps; on a device, of all steps."""
    if is_host(is_continuing.device):
        return is_continuing.nonzero(as_tuple=True)
    axes = [torch.arange(size, device=is_continuing.device) for size in is_continuing.shape]
    return tuple(indices.flatten() for indices in torch.meshgrid(axes, indexing="ij"))


def _marginalize_tokens(
    team: Team, transitions: Mapping[str, Any], sender: int, column: str
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Averages the receivers' next hidden state or action probabilities over `sender`'s tokens.

    Yields the transition indices, the receiver indices and the mean, per chunk and network.
    """
    other_messages, message_dim = transitions[col.MESSAGES].clone(), team.message_dim
    other_messages[:, :, sender].zero_()
    device = other_messages.device
    tokens = F.pad(torch.eye(message_dim, device=device), (0, 0, 1, 0))
    step_elements = len(tokens) * team.shape.agents * max(team.settings.hidden_size, message_dim)
    max_elements = MAX_CPU_CHUNK_ELEMENTS * (1 if is_host(device) else 128)
    chunk_size = max(max_elements // step_elements, 1)
    # Transitions with equal `other_messages` have equal inboxes, so they are sorted into one chunk.
    unique_messages = IndexedTensor.deduplicate(other_messages.unsqueeze(2))
    for chunk in unique_messages.index.flatten().argsort().split(chunk_size):
        chunk_messages = unique_messages.select_envs(chunk)
        inverse = chunk_messages.index.flatten()
        inboxes = chunk_messages.values[:, None].repeat(1, len(tokens), 1, 1)
        inboxes[:, :, sender] = tokens
        token_probs = transitions[col.SAMPLING_LOG_POLICY][chunk, :, sender].exp()
        for agent, projections in zip(team.agents, transitions[INPUT_PROJECTIONS], strict=True):
            agent_indices = range(team.shape.agents)[agent.agent_slice]
            if not (receiver_count := len(agent_indices) - (sender in agent_indices)):
                continue
            local_indices = torch.arange(receiver_count, device=device)
            if sender in agent_indices:
                local_indices += local_indices >= agent_indices.index(sender)
            receivers = local_indices + agent_indices.start
            inbox_projection = agent.encode_messages(inboxes).map(agent.message_projection)
            inbox_index = inbox_projection.index.expand(-1, -1, len(agent_indices))[inverse]
            chunk_projections = [
                IndexedTensor(projection.values, projection.index[chunk][:, :, local_indices])
                for projection in projections
            ]
            outputs = agent.gru.step_counterfactual(
                sum_dense(chunk_projections),
                transitions[col.HIDDEN_STATE][chunk][:, :, receivers],
                IndexedTensor(inbox_projection.values, inbox_index[:, :, local_indices]),
            )
            if column == col.LOG_POLICY:
                action_mask = transitions[col.ACTION_MASK][chunk][:, :, receivers]
                log_policy = agent.compute_policy_and_value(outputs, action_mask)[column]
                # Without the clamp, exp underflows for masked actions: 10x slower on a CPU.
                outputs = log_policy.clamp_(min=-80).exp_()
            yield chunk, receivers, (token_probs @ outputs.flatten(2)).view_as(outputs[:, 0])


class AddInfluenceReward(RecordConnector):
    """Adds the message policy's intrinsic reward: its influence, summed over active teammates."""

    writes = frozenset({col.INFLUENCE})

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self.reads = frozenset({col.TOKENS})
        if self.settings.influence == "predicted_beliefs":
            self.reads |= {col.PREDICTED_BELIEFS}
        if self.settings.influence == "true_actions":
            context.env.require_discrete("Unlike `true_beliefs`, `influence: true_actions`")

    @override
    def compute(
        self, batch: Mapping[str, Any], team: Team, metrics: dict[str, Any]
    ) -> dict[str, Tensor]:
        mask = batch[col.MASK]
        if self.settings.influence == "predicted_beliefs":
            influences = compute_predicted_influence(team, batch)
        else:
            column = col.LOG_POLICY if self.settings.influence == "true_actions" else col.BELIEFS
            influences = compute_true_influence(team, batch, column)
        teammate_indices = get_teammate_indices(mask.shape[2], mask.device)
        teammate_mask = batch.get(col.PRESENT, mask)[:, :, teammate_indices]
        rewards = (influences * teammate_mask).sum(-1) * mask
        metrics["influence_reward"] = masked_mean(rewards, mask)
        return {col.INFLUENCE: rewards}


# Stored in version 1 pickles of methods that a script defines.
Influence = AddInfluenceReward
