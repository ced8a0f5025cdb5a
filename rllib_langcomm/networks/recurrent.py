"""A GRU whose caller computes the input projection, outside the loop over time."""

from collections.abc import Sequence
from typing import Any, override

import torch
from torch import Tensor, nn

from rllib_langcomm.networks.fused_gru import FusedGruScan
from rllib_langcomm.networks.indexed_tensor import IndexedTensor, sum_dense
from rllib_langcomm.networks.layers import make_linear

aten = torch.ops.aten


class Gru(nn.Module):
    """`torch.nn.GRUCell`, unrolled over time with resets, given `weight_ih @ x + bias_ih`.

    That input is the sum of `input_projections`, each of size 3 * hidden. The first has one row per
    agent; the others may have one row per team.
    """

    use_fused_kernels = False
    """`DeviceTrainer` sets it for a CUDA graph."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.gates = make_linear(hidden_size, 2 * hidden_size, bias=False)
        self.candidate = make_linear(hidden_size, hidden_size)

    @override
    def forward(
        self,
        input_projections: Sequence[IndexedTensor],
        state: Tensor,
        first: Tensor,
        matmul_dtype: torch.dtype,
    ) -> Tensor:
        """Returns the states, [B, T, N, hidden], after `state`, with a reset where `first`."""
        keep_mask = (~first).to(state.dtype)[:, :, None, None]
        weight = torch.cat([self.gates.weight, self.candidate.weight]).to(matmul_dtype)
        if self.use_fused_kernels and state.is_cuda:
            inputs = sum_dense(input_projections)
            return FusedGruScan.apply(inputs, state, keep_mask, weight, self.candidate.bias)
        indices = [projection.index for projection in input_projections]
        tables = [projection.values for projection in input_projections]
        return _GruScan.apply(state, keep_mask, weight, self.candidate.bias, indices, *tables)

    @torch.no_grad()
    def step_counterfactual(
        self, input_projection: Tensor, state: Tensor, alternatives: IndexedTensor
    ) -> Tensor:
        """Runs one step from `state`, [B, 1, N, hidden], for each of V alternative inputs.

        Each input is `input_projection` plus one of `alternatives`. Returns [B, V, N, hidden].
        """
        gate_dim, values, index = 2 * state.shape[-1], alternatives.values, alternatives.index
        gates = IndexedTensor(values[:, :gate_dim], index).dense()
        candidate_input = IndexedTensor(values[:, gate_dim:], index).dense()
        candidate_input += input_projection[..., gate_dim:]
        gates += self.gates(state) + input_projection[..., :gate_dim]
        return _update_state(state, gates.sigmoid_(), self.candidate(state), candidate_input)[0]


def _update_state(
    previous_state: Tensor, gates: Tensor, candidate_hidden: Tensor, candidate_input: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the next state and the candidate state."""
    reset, update = gates.chunk(2, dim=-1)
    preactivation = torch.addcmul(candidate_input, reset, candidate_hidden)
    # tanh(x) = 2 * sigmoid(2 * x) - 1, and torch's CPU sigmoid is three times as fast as its tanh.
    candidate = preactivation.mul_(2).sigmoid_().mul_(2).sub_(1)
    return torch.lerp(candidate, previous_state, update), candidate


def _accumulate_matmul(accumulator: Tensor, left: Tensor, right: Tensor) -> None:
    if accumulator.dtype == left.dtype:
        accumulator.addmm_(left, right)
    else:
        accumulator += left @ right


class _GruScan(torch.autograd.Function):
    """The loop over time with a manual backward pass, which avoids autograd's overhead per op.

    Input projections are gathered one step at a time, so that they stay in the CPU cache.
    """

    @staticmethod
    @override
    def forward(
        ctx: Any,
        state: Tensor,
        keep_mask: Tensor,
        weight: Tensor,
        bias: Tensor,
        indices: list[Tensor],
        *tables: Tensor,
    ) -> Tensor:
        shape, gate_dim, states = state.shape, 2 * len(bias), []
        ctx.saved_steps, ctx.table_shapes = [], [table.shape for table in tables]
        ctx.save_for_backward(keep_mask, weight)
        indices_by_step = (index.transpose(0, 1).flatten(1).unbind() for index in indices)
        for step_mask, *step_indices in zip(keep_mask.unbind(1), *indices_by_step, strict=True):
            inputs, *summands = (
                table.index_select(0, index).view(shape[0], -1, table.shape[1])
                for table, index in zip(tables, step_indices, strict=True)
            )
            for summand in summands:
                inputs += summand
            inputs, previous = inputs.flatten(0, 1), (state * step_mask).flatten(0, 1)
            previous_cast = previous.to(weight.dtype)
            product = (previous_cast @ weight.T).to(previous.dtype)
            gates = product[:, :gate_dim].add_(inputs[:, :gate_dim]).sigmoid_()
            candidate_hidden = product[:, gate_dim:].add_(bias)
            state, candidate = _update_state(
                previous, gates, candidate_hidden, inputs[:, gate_dim:]
            )
            states.append(state := state.view(shape))
            if any(ctx.needs_input_grad):
                ctx.saved_steps.append(
                    (step_indices, previous, previous_cast, gates, candidate_hidden, candidate)
                )
        return torch.stack(states, dim=1)

    @staticmethod
    @override
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        keep_mask, weight = ctx.saved_tensors
        num_envs, _, num_agents, hidden_size = d_states.shape
        d_tables = [d_states.new_zeros(shape) for shape in ctx.table_shapes]
        d_weight = d_states.new_zeros(weight.shape)
        d_state = d_states.new_zeros(num_envs, num_agents, hidden_size)
        d_bias = d_states.new_zeros(num_envs * num_agents, hidden_size)
        d_inputs = d_states.new_empty(num_envs * num_agents, 3 * hidden_size)
        d_reset, d_update, d_candidate = d_inputs.chunk(3, dim=1)
        d_gates = d_inputs[:, :-hidden_size]
        for t, saved in reversed(list(enumerate(ctx.saved_steps))):
            step_indices, previous, previous_cast, gates, candidate_hidden, candidate = saved
            reset, update = gates.chunk(2, dim=-1)
            d_next = d_state.add_(d_states[:, t]).flatten(0, 1)
            d_previous = d_next * update
            torch.sub(previous, candidate, out=d_update).mul_(d_next)
            aten.tanh_backward(d_next.sub_(d_previous), candidate, grad_input=d_candidate)
            torch.mul(d_candidate, candidate_hidden, out=d_reset)
            aten.sigmoid_backward(d_gates, gates, grad_input=d_gates)
            for d_table, index in zip(d_tables, step_indices, strict=True):
                is_per_team = len(index) < len(d_inputs)
                d_rows = d_inputs.view(num_envs, num_agents, -1).sum(1) if is_per_team else d_inputs
                d_table.index_add_(0, index, d_rows)
            # This in-place multiplication turns `d_inputs` into the gradient of `product`.
            d_bias += d_candidate.mul_(reset)
            d_product = d_inputs.to(weight.dtype)
            _accumulate_matmul(d_weight, d_product.T, previous_cast)
            if t or ctx.needs_input_grad[0]:
                _accumulate_matmul(d_previous, d_product, weight)
            d_state = d_previous.view_as(d_state).mul_(keep_mask[:, t])
        return d_state, None, d_weight, d_bias.sum(0), None, *d_tables
