"""The GRU's loop over time on CUDA, where the cost is the number of kernels: three per step."""

from typing import Any, override

import torch
from torch import Tensor
from torch.nn import functional as F

aten = torch.ops.aten


class FusedGruScan(torch.autograd.Function):
    """Calls the pointwise kernels of `torch.nn.GRUCell`, which exist only for CUDA.

    `inputs` is [B, T, N, 3 * hidden]; the other arguments are those of the CPU's scan. Inside, time
    is the first axis, and a step has B * N rows.
    """

    @staticmethod
    @override
    def forward(
        ctx: Any, inputs: Tensor, state: Tensor, keep_mask: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        shape, bias = state.shape, F.pad(bias, (2 * len(bias), 0))
        previous_states = state.new_empty(inputs.shape[1], *shape)
        states, ctx.workspaces = [], []
        for step_inputs, step_mask, previous in zip(
            inputs.transpose(0, 1).contiguous(), keep_mask.unbind(1), previous_states, strict=True
        ):
            rows = torch.mul(state, step_mask, out=previous).flatten(0, 1)
            product = torch.addmm(bias, rows, weight.T)
            state, workspace = aten._thnn_fused_gru_cell(step_inputs.flatten(0, 1), product, rows)
            states.append(state := state.view(shape))
            ctx.workspaces.append(workspace)
        ctx.save_for_backward(previous_states, keep_mask, weight)
        return torch.stack(states, dim=1)

    @staticmethod
    @override
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        previous_states, keep_mask, weight = ctx.saved_tensors
        d_inputs: list[Tensor] = []
        d_products: list[Tensor] = []
        shape, d_state = previous_states.shape[1:], d_states[:, -1].contiguous()
        for t, workspace in reversed(list(enumerate(ctx.workspaces))):
            d_input, d_product, d_previous, _, _ = aten._thnn_fused_gru_cell_backward(
                d_state.flatten(0, 1), workspace, False
            )
            d_inputs.insert(0, d_input.unflatten(0, shape[:2]))
            d_products.insert(0, d_product)
            d_previous = d_previous.addmm_(d_product, weight).view(shape)
            if t:
                d_state = torch.addcmul(d_states[:, t - 1], d_previous, keep_mask[:, t])
        d_product = torch.cat(d_products)
        d_weight = d_product.T @ previous_states.flatten(0, 2)
        d_bias = d_product[:, 2 * shape[-1] :].sum(0)
        return torch.stack(d_inputs, dim=1), d_previous * keep_mask[:, 0], None, d_weight, d_bias
