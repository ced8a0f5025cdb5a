"""Converts the batches of RLlib's default Learner connectors to the [B, T, N, ...] layout.

Each row of RLlib's batch is a zero-padded chunk of one episode. PPO appends a bootstrap step to
each episode, which holds the final observation and is excluded from the loss mask.

Checkpoints pickle `team_record` and `agent_record` by reference, so their module and names must not
change.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import tree
from ray.rllib.core.columns import Columns
from torch import Tensor

from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm import columns as col
from rllib_langcomm.networks.team import Team, concatenate_columns
from rllib_langcomm.stock.envs import ACTION, INBOX
from rllib_langcomm.stock.modules import AgentModule, WholeTeamModule, cast_int32_to_int64
from rllib_langcomm.stock.packed_step import PACKED_STEP, make_step_dtype, unpack_steps
from rllib_langcomm.training.rollout_collector import Batch

BatchAdapter = Callable[[Any, Mapping[str, Any], VectorEnv], Batch]
"""Takes a module, RLlib's batch for that module, and the env."""

_SAMPLING_COLUMNS = (
    col.ACTION_LOGP,
    col.NOISE,
    col.BITS,
    col.CHOICES,
    col.CHOICE_LOGP,
    col.SAMPLING_LOG_POLICY,
)


def team_record(module: WholeTeamModule, batch: Mapping[str, Any], env: VectorEnv) -> Batch:
    """Converts a batch in which each row is a whole team."""
    columns = _unpack_step_columns(batch, env) | module.build_team_inputs(batch)
    columns[col.ACTIONS] = batch[col.ACTIONS]
    # Any reward that a user's connector added is divided equally among the active agents.
    rewards, is_present = columns[col.REWARDS], columns.pop(col.PRESENT)
    extra_reward = (batch[col.REWARDS] - rewards.sum(-1)) / is_present.sum(-1).clamp(min=1)
    columns[col.REWARDS] = rewards + extra_reward.unsqueeze(-1) * is_present
    return _add_values_and_trim({**batch, **columns}, module.team)


def agent_record(module: AgentModule, batch: Mapping[str, Any], env: VectorEnv) -> Batch:
    """Converts a batch in which each row is one agent.

    `MASK` marks that agent, `PRESENT` includes its teammates, and `MESSAGES` is its next inbox.
    """
    columns = _unpack_step_columns(batch, env) | module.build_team_inputs(batch)
    columns |= {
        name: module.repeat_for_agents(batch[name]) for name in _SAMPLING_COLUMNS if name in batch
    }
    agent_columns = {col.ACTIONS: batch[col.ACTIONS][ACTION], col.REWARDS: batch[col.REWARDS]}
    for name, column in agent_columns.items():
        columns[name] = torch.where(columns[col.MASK], column.unsqueeze(-1), columns[name])
    columns[col.MESSAGES] = _shift_to_next_step(batch[col.OBS][INBOX])
    columns[col.PRESENT] &= batch[Columns.LOSS_MASK].unsqueeze(-1)
    return _add_values_and_trim({**batch, **columns}, module.team)


def _unpack_step_columns(batch: Mapping[str, Any], env: VectorEnv) -> Batch:
    return unpack_steps(_shift_to_next_step(batch[col.OBS][PACKED_STEP]), make_step_dtype(env))


def _shift_to_next_step(column: Tensor) -> Tensor:
    """Returns the values at t + 1.

    Because of the bootstrap step, the successor of a full row's last step starts the next row.
    """
    return column.flatten(0, 1).roll(-1, dims=0).view_as(column)


def _add_values_and_trim(batch: Batch, team: Team) -> Batch:
    """Computes values, for bootstrap steps too, then drops rows and steps outside the loss mask."""
    batch.pop(Columns.INFOS, None)
    batch, loss_mask = cast_int32_to_int64(batch), batch[Columns.LOSS_MASK]
    values = concatenate_columns(team.unroll(batch))[col.VALUES]
    batch |= {col.VF_PREDS: values, col.NEXT_VF_PREDS: _shift_to_next_step(values)}
    batch[col.MASK] = batch[col.MASK] & loss_mask.unsqueeze(-1)
    row_mask, num_steps = loss_mask.any(1), int(loss_mask.nonzero()[:, 1].max()) + 1
    per_row_columns = {col.STATE_IN: batch.pop(col.STATE_IN), Columns.SEQ_LENS: loss_mask.sum(1)}
    del batch[Columns.SEQ_LENS]
    batch = tree.map_structure(lambda column: column[:, :num_steps], batch) | per_row_columns
    return tree.map_structure(lambda column: column[row_mask], batch)
