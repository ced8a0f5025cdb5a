"""RLModules that let RLlib's own env runners step a `Team`."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, override

import torch
import tree
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional as F

from langcomm_envs.errors import InputError
from rllib_langcomm import columns as col
from rllib_langcomm.module import TeamModule
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.stock.envs import ACTION, AGENT_INDEX, INBOX, MESSAGE
from rllib_langcomm.training.rollout_collector import Batch


class StockModule(TeamModule):
    """Acts on RLlib's batches, and trains on [B, T, N, ...] batches.

    `model_config["observation"]` is the observation space before any user's connector.
    """

    @override
    def setup(self) -> None:
        expected_shapes = _get_shapes(self.model_config["observation"])
        actual_shapes = _get_shapes(self.observation_space)
        if actual_shapes != expected_shapes:
            raise InputError(
                f"An env-to-module connector has changed the observation from {expected_shapes} to "
                f"{actual_shapes}. It may change the values, but must keep the keys and shapes."
            )
        super().setup()

    @abstractmethod
    def build_team_inputs(self, batch: Mapping[str, Any]) -> Batch:
        """Converts RLlib's observations, [B, T, ...], and states to the inputs of `Team.act`."""

    def compute_actions(self, batch: Mapping[str, Any], explore: bool) -> dict[str, Any]:
        return self.team.act(self.build_team_inputs(batch), explore=explore)

    @override
    def _forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self.compute_actions(batch, explore=False)

    @override
    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self.compute_actions(batch, explore=True)


class WholeTeamModule(StockModule):
    """The module for `TeamEnv`. Messages stay inside it, so gradients can cross the channel."""

    @override
    def build_team_inputs(self, batch: Mapping[str, Any]) -> Batch:
        observation = batch[col.OBS]
        return _make_team_inputs(
            observation[col.OBS],
            observation[col.ACTION_MASK],
            observation[col.MASK],
            batch[col.STATE_IN],
        )


class AgentModule(StockModule):
    """One agent network, for any of the agents of `MessagingEnv`.

    Each row of its batch is one agent. The row is repeated along the agent axis, and `MASK` marks
    that agent's index, so that one batch can hold agents with different indices.
    """

    @override
    def get_initial_state(self) -> dict[str, Any]:
        state = super().get_initial_state()
        return {name: state[name][0] for name in (col.HIDDEN_STATE, col.LAST_ACTION)}

    def repeat_for_agents(self, column: Tensor, axis: int = 2) -> Tensor:
        """Inserts an agent axis of size N at `axis`."""
        return column.unsqueeze(axis).repeat_interleave(self.team.shape.agents, axis)

    @override
    def build_team_inputs(self, batch: Mapping[str, Any]) -> Batch:
        observation = batch[col.OBS]
        state = {
            name: self.repeat_for_agents(values, axis=1)
            for name, values in batch[col.STATE_IN].items()
        }
        return _make_team_inputs(
            self.repeat_for_agents(observation[col.OBS]),
            self.repeat_for_agents(observation[col.ACTION_MASK]),
            F.one_hot(observation[AGENT_INDEX].long(), self.team.shape.agents),
            state | {col.IN_FLIGHT: observation[INBOX][:, 0]},
        )

    @override
    def compute_actions(self, batch: Mapping[str, Any], explore: bool) -> dict[str, Any]:
        team_outputs = super().compute_actions(batch, explore)
        team_state = team_outputs.pop(col.STATE_OUT)
        agent_indices = batch[col.OBS][AGENT_INDEX][:, 0].long()
        row_indices = torch.arange(len(agent_indices), device=agent_indices.device)
        outputs = {
            name: column[row_indices, :, agent_indices] for name, column in team_outputs.items()
        }
        outputs[col.ACTIONS] = {ACTION: outputs[col.ACTIONS], MESSAGE: outputs.pop(col.MESSAGES)}
        outputs[col.STATE_OUT] = {
            name: team_state[name][row_indices, agent_indices] for name in batch[col.STATE_IN]
        }
        return outputs

    @override
    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        outputs = super()._forward_train(batch)
        if col.MEANINGS in outputs:
            # An agent cannot read a teammate's meanings, so it applies its own phi to the codes
            # that it received.
            (agent,), sent = self.team.agents, outputs[col.MEANINGS]
            received_codes = {col.CODES: IndexedTensor.deduplicate(batch[col.MESSAGES])}
            received = agent.heads[col.MEANINGS](received_codes, agent.agent_slice)
            index = torch.where(batch[col.MASK], sent.index, len(sent.values) + received.index)
            outputs[col.MEANINGS] = IndexedTensor(torch.cat([sent.values, received.values]), index)
        return outputs


def cast_int32_to_int64(columns: Any) -> Any:
    """Reverts RLlib's cast of integer columns to int32, since torch's indices are int64."""
    return tree.map_structure(
        lambda column: column.long() if column.dtype == torch.int32 else column, columns
    )


def _make_team_inputs(
    obs: Tensor, action_mask: Tensor, agent_mask: Tensor, state: Mapping[str, Tensor]
) -> Batch:
    return {
        col.OBS: obs,
        col.ACTION_MASK: action_mask.bool(),
        col.MASK: agent_mask.bool(),
        # RLlib starts each episode from the initial state, and no row spans two episodes.
        col.FIRST: agent_mask.new_zeros(agent_mask.shape[:2], dtype=torch.bool),
        col.STATE_IN: cast_int32_to_int64(state),
    }


def _get_shapes(space: spaces.Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: subspace.shape for name, subspace in space.items()}
    return space.shape
