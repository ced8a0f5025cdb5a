"""A team: the agent networks, and the routing of messages between them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, override

import torch
from torch import Tensor, nn

from rllib_langcomm import columns as col
from rllib_langcomm.networks.agent import INPUT_PROJECTIONS, Agent
from rllib_langcomm.networks.heads import Head
from rllib_langcomm.networks.indexed_tensor import IndexedTensor, sum_dense
from rllib_langcomm.networks.layers import gather_last_axis
from rllib_langcomm.networks.shape import TeamShape

Columns = dict[str, Any]
Channel = Callable[[Tensor], Tensor]
"""Transforms the sent messages, [B, T, N, message_dim], into those that teammates receive.

An agent's own message crosses no link, so it always reaches its own inbox unchanged.
"""


def identity_channel(messages: Tensor) -> Tensor:
    return messages


def concatenate_columns(parts: Sequence[Mapping[str, Any]], axis: int = 2) -> Columns:
    """Concatenates each column of `parts` along `axis`, by default the agent axis."""
    if len(parts) == 1:
        return dict(parts[0])
    return {
        name: IndexedTensor.concatenate([part[name] for part in parts], axis)
        if isinstance(column, IndexedTensor)
        else torch.cat([part[name] for part in parts], axis)
        for name, column in parts[0].items()
    }


class Team(nn.Module):
    """Runs the agent networks over [B, T, N]. Messages in flight are part of the recurrent state.

    `agents` holds one network if `shape.shared`, and otherwise one network per agent.
    """

    def __init__(self, shape: TeamShape, heads: Sequence[type[Head]] = ()) -> None:
        super().__init__()
        self.shape, self.settings = shape, shape.settings
        agents_per_network = shape.agents if shape.shared else 1
        self.agents = [
            Agent(shape, slice(start, start + agents_per_network), heads)
            for start in range(0, shape.agents, agents_per_network)
        ]
        self.networks = nn.ModuleList(self.agents)
        speaker = self.agents[0].speaker
        self.message_dim, self.noise_width = speaker.width, speaker.noise_width

    def extract_agent(self, agent_index: int) -> Agent:
        """Returns a copy of the network of `agent_index` that controls only that agent."""
        return self.agents[0 if self.shape.shared else agent_index].copy_for_agent(agent_index)

    def get_initial_state(self, num_envs: int) -> dict[str, Tensor]:
        shape, device = (num_envs, self.shape.agents), next(self.parameters()).device
        return {
            col.HIDDEN_STATE: torch.zeros(*shape, self.settings.hidden_size, device=device),
            col.IN_FLIGHT: torch.zeros(*shape, self.message_dim, device=device),
            col.LAST_ACTION: torch.zeros(shape, dtype=torch.int64, device=device),
        }

    @torch.no_grad()
    def act(
        self,
        batch: Mapping[str, Any],
        generator: torch.Generator | None = None,
        explore: bool = True,
        channel: Channel = identity_channel,
        block_count: int = 1,
    ) -> Columns:
        """Samples one step (T = 1). Returns the columns that a rollout records, and `STATE_OUT`.

        The envs form `block_count` blocks of equal size, which all get the same noise.
        """
        action_mask, distribution = batch[col.ACTION_MASK], self.shape.distribution
        shape = (*action_mask.shape[:3], self.noise_width + self.shape.actions)
        block_shape = (shape[0] // block_count, *shape[1:])
        uniform = torch.rand(block_shape, generator=generator, device=action_mask.device)
        if block_count > 1:
            uniform = torch.cat([uniform] * block_count)
        if not explore:
            uniform.fill_(0.5)
        noise, action_noise = uniform.split([self.noise_width, self.shape.actions], dim=-1)
        outputs = concatenate_columns(self.unroll({**batch, col.NOISE: noise}, channel))
        actions = distribution.sample(outputs[col.LOG_POLICY], action_noise)
        step = {
            col.ACTIONS: actions,
            col.ACTION_LOGP: distribution.logp(outputs[col.LOG_POLICY], actions),
            col.VF_PREDS: outputs[col.VALUES],
            col.MESSAGES: outputs[col.MESSAGES],
            col.BITS: outputs[col.BITS],
            col.NOISE: noise,
            col.STATE_OUT: {
                col.HIDDEN_STATE: outputs[col.BELIEFS][:, -1],
                col.IN_FLIGHT: outputs[col.MESSAGES][:, -1],
                col.LAST_ACTION: distribution.encode_previous_action(actions)[:, -1],
            },
        }
        if col.CHOICES in outputs:
            choices, log_policy = outputs[col.CHOICES], outputs[col.CHOICE_LOG_POLICY]
            step[col.CHOICES] = choices
            step[col.SAMPLING_LOG_POLICY] = log_policy
            step[col.CHOICE_LOGP] = gather_last_axis(log_policy, choices)
        return step

    @override
    def forward(self, batch: Mapping[str, Any]) -> Columns:
        """Replays `batch`, and returns the output columns of the networks and their heads."""
        network_outputs = self.unroll(batch)
        for agent, outputs in zip(self.agents, network_outputs, strict=True):
            agent_slice = agent.agent_slice
            outputs |= {name: head(outputs, agent_slice) for name, head in agent.heads.items()}
            if col.REPLAY_OBS in batch:
                replay_obs = batch[col.REPLAY_OBS][:, :, agent_slice]
                outputs[col.REPLAY_MEANINGS] = agent.compute_replay_meanings(replay_obs)
        return concatenate_columns(network_outputs)

    def encode_inputs(self, batch: Mapping[str, Any]) -> list[Columns]:
        """Returns each network's `FEATURES` and `HEARD` for `batch`, without unrolling the GRU."""
        in_flight = batch[col.STATE_IN][col.IN_FLIGHT]
        inbox = _delay_one_step(in_flight, batch[col.MESSAGES], batch[col.FIRST])
        return [
            {
                col.FEATURES: agent.encode_observations(batch[col.OBS][:, :, agent.agent_slice]),
                col.HEARD: agent.encode_messages(inbox),
            }
            for agent in self.agents
        ]

    def unroll(
        self, batch: Mapping[str, Any], channel: Channel = identity_channel
    ) -> list[Columns]:
        """Returns each network's output columns, for the agents in its `agent_slice`."""
        encode_action = self.shape.distribution.encode_previous_action
        action_codes = encode_action(batch[col.ACTIONS]) if col.ACTIONS in batch else None
        last_action = _delay_one_step(
            batch[col.STATE_IN][col.LAST_ACTION], action_codes, batch[col.FIRST]
        )
        network_outputs = [
            agent.project_inputs(
                batch[col.OBS][:, :, agent.agent_slice], last_action[:, :, agent.agent_slice]
            )
            for agent in self.agents
        ]
        route_messages = self._route_within_step if self.settings.rounds else self._route_delayed
        latents = route_messages(network_outputs, batch, channel)
        for agent, outputs, latent in zip(self.agents, network_outputs, latents, strict=True):
            del outputs[INPUT_PROJECTIONS]
            action_mask = batch[col.ACTION_MASK][:, :, agent.agent_slice]
            outputs |= agent.compute_policy_and_value(latent, action_mask)
        return network_outputs

    def _route_delayed(
        self, network_outputs: list[Columns], batch: Mapping[str, Any], channel: Channel
    ) -> list[Tensor]:
        """Delivers a message sent at step t at step t + 1.

        Updates `network_outputs` in place, and returns each network's input to its policy.
        """
        first = batch[col.FIRST]
        input_projections = [outputs[INPUT_PROJECTIONS] for outputs in network_outputs]
        from_observation = self.settings.speak_from == "observation"
        messages = None if self.settings.differentiable_channel else batch.get(col.MESSAGES)
        if from_observation:
            features = [outputs[col.FEATURES] for outputs in network_outputs]
            speaker_outputs = self._run_speakers(features, batch)
            if messages is None:
                messages = self._concatenate_messages(speaker_outputs)
        if messages is None and first.shape[1] > 1:
            rnn_outputs = self._unroll_stepwise(input_projections, batch, channel)
        else:
            # Every inbox is known in advance, so only the GRU loops over time.
            inbox = _deliver(
                _delay_one_step(batch[col.STATE_IN][col.IN_FLIGHT], messages, first), channel
            )
            hidden_states = self._split_hidden_state(batch)
            rnn_outputs = self._unroll_rnns(input_projections, inbox, hidden_states, first)
        if not from_observation:
            sources = [IndexedTensor.from_dense(outputs[col.BELIEFS]) for outputs in rnn_outputs]
            speaker_outputs = self._run_speakers(sources, batch)
        for outputs, rnn_output, speaker_output in zip(
            network_outputs, rnn_outputs, speaker_outputs, strict=True
        ):
            outputs |= rnn_output | speaker_output
        return [outputs[col.BELIEFS] for outputs in network_outputs]

    def _unroll_stepwise(
        self,
        input_projections: list[list[IndexedTensor]],
        batch: Mapping[str, Any],
        channel: Channel,
    ) -> list[Columns]:
        """Alternates GRU and speaker steps, so that gradients reach the sender's hidden state."""
        in_flight = batch[col.STATE_IN][col.IN_FLIGHT]
        hidden_states, outputs_by_step = self._split_hidden_state(batch), []
        input_sums = (sum_dense(projections).split(1, dim=1) for projections in input_projections)
        for t, step_sums in enumerate(zip(*input_sums, strict=True)):
            step_inputs = [[IndexedTensor.from_dense(step_sum)] for step_sum in step_sums]
            step = {
                name: batch[name][:, t : t + 1]
                for name in (col.FIRST, col.MASK, col.NOISE, col.CHOICES)
                if name in batch
            }
            inbox = _deliver(_delay_one_step(in_flight, None, step[col.FIRST]), channel)
            rnn_outputs = self._unroll_rnns(step_inputs, inbox, hidden_states, step[col.FIRST])
            sources = [IndexedTensor.from_dense(outputs[col.BELIEFS]) for outputs in rnn_outputs]
            in_flight = self._concatenate_messages(self._run_speakers(sources, step))[:, 0]
            hidden_states = [outputs[col.BELIEFS][:, 0] for outputs in rnn_outputs]
            outputs_by_step.append(rnn_outputs)
        return [concatenate_columns(steps, axis=1) for steps in zip(*outputs_by_step, strict=True)]

    def _route_within_step(
        self, network_outputs: list[Columns], batch: Mapping[str, Any], channel: Channel
    ) -> list[Tensor]:
        """Exchanges latents for `rounds` rounds within each step, as in InfoPG.

        Updates `network_outputs` in place, and returns each network's input to its policy.
        """
        input_projections = [outputs[INPUT_PROJECTIONS] for outputs in network_outputs]
        hidden_states = self._split_hidden_state(batch)
        rnn_outputs = self._unroll_rnns(input_projections, None, hidden_states, batch[col.FIRST])
        latents = [outputs[col.BELIEFS] for outputs in rnn_outputs]
        for _ in range(self.settings.rounds):
            sources = [IndexedTensor.from_dense(latent) for latent in latents]
            speaker_outputs = self._run_speakers(sources, batch)
            inbox = _deliver(self._concatenate_messages(speaker_outputs), channel)
            latents = [
                agent.update_latent(latent, inbox)
                for agent, latent in zip(self.agents, latents, strict=True)
            ]
        for outputs, rnn_output, speaker_output in zip(
            network_outputs, rnn_outputs, speaker_outputs, strict=True
        ):
            total_bits = speaker_output[col.BITS] * self.settings.rounds
            outputs |= rnn_output | speaker_output | {col.BITS: total_bits}
        return latents

    def _split_hidden_state(self, batch: Mapping[str, Any]) -> list[Tensor]:
        hidden_state = batch[col.STATE_IN][col.HIDDEN_STATE]
        return [hidden_state[:, agent.agent_slice] for agent in self.agents]

    def _unroll_rnns(
        self,
        input_projections: list[list[IndexedTensor]],
        inbox: Tensor | None,
        hidden_states: list[Tensor],
        first: Tensor,
    ) -> list[Columns]:
        return [
            agent.unroll_rnn(projections, inbox if self.message_dim else None, hidden_state, first)
            for agent, projections, hidden_state in zip(
                self.agents, input_projections, hidden_states, strict=True
            )
        ]

    def _run_speakers(
        self, sources: list[IndexedTensor], batch: Mapping[str, Any]
    ) -> list[Columns]:
        """Returns each speaker's columns, with zero messages and bits for masked agents."""
        speaker_outputs = []
        for agent, source in zip(self.agents, sources, strict=True):
            choices = batch[col.CHOICES][:, :, agent.agent_slice] if col.CHOICES in batch else None
            outputs = agent.speaker(source, batch[col.NOISE][:, :, agent.agent_slice], choices)
            mask = batch[col.MASK][:, :, agent.agent_slice]
            outputs[col.MESSAGES] = outputs[col.MESSAGES] * mask.unsqueeze(-1)
            outputs[col.BITS] = outputs[col.BITS] * mask
            speaker_outputs.append(outputs)
        return speaker_outputs

    def _concatenate_messages(self, speaker_outputs: list[Columns]) -> Tensor:
        messages = torch.cat([outputs[col.MESSAGES] for outputs in speaker_outputs], dim=2)
        return messages if self.settings.differentiable_channel else messages.detach()


def _deliver(messages: Tensor, channel: Channel) -> Tensor:
    """Returns the team's one inbox or, for a lossy channel, [B, T, receiver, sender, ...]."""
    if channel is identity_channel:
        return messages
    is_own = torch.eye(messages.shape[2], dtype=torch.bool, device=messages.device).unsqueeze(-1)
    return torch.where(is_own, messages.unsqueeze(2), channel(messages).unsqueeze(2))


def _delay_one_step(initial: Tensor, sequence: Tensor | None, first: Tensor) -> Tensor:
    """Shifts `sequence`, [B, T, ...], by one step: `initial` at t = 0, and zeros where `first`."""
    delayed = initial.unsqueeze(1)
    if sequence is not None:
        delayed = torch.cat([delayed, sequence[:, :-1]], dim=1)
    return delayed * ~first.view(*first.shape, *[1] * (delayed.ndim - 2))
