"""The GRU scan and its manual backward pass, compared with `torch.nn.GRUCell`."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.teams import (
    perturb_parameters,
)
from rllib_langcomm.networks.indexed_tensor import IndexedTensor, sum_dense
from rllib_langcomm.networks.recurrent import Gru

sizes = st.integers(1, 4)


@settings(max_examples=25)
@given(
    num_envs=sizes,
    num_steps=sizes,
    num_agents=sizes,
    axis_order=st.permutations(range(4)),
    seed=sizes,
)
def test_gru_scan_matches_gru_cell_in_value_and_gradient(
    num_envs, num_steps, num_agents, axis_order, seed
):
    torch.manual_seed(seed)
    gru, cell = Gru(3).double(), torch.nn.GRUCell(9, 3).double()
    perturb_parameters(gru, 0.5)
    tables = [torch.randn(5, 9, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    agent_dims = (num_agents, num_agents, 1)  # the last has one row per team
    projections = [
        IndexedTensor(values, torch.randint(5, (num_envs, num_steps, agent_dim)))
        for values, agent_dim in zip(tables, agent_dims, strict=True)
    ]
    input_sums = sum_dense(projections)
    initial_state = torch.randn(num_envs, num_agents, 3, dtype=torch.float64, requires_grad=True)
    first = torch.rand(num_envs, num_steps) < 0.3
    weights = {
        "weight_ih": torch.eye(9, dtype=torch.float64),
        "bias_ih": input_sums.new_zeros(9),
        "weight_hh": torch.cat([gru.gates.weight, gru.candidate.weight]),
        "bias_hh": torch.cat([input_sums.new_zeros(6), gru.candidate.bias]),
    }
    state, states = initial_state, []
    for t in range(num_steps):
        state = torch.where(first[:, t, None, None], 0, state)
        inputs = (input_sums[:, t].flatten(0, 1), state.flatten(0, 1))
        state = torch.func.functional_call(cell, weights, inputs).view_as(initial_state)
        states.append(state)
    # Autograd may pass a gradient with any memory layout.
    output_gradient = torch.empty_permuted(
        (num_envs, num_steps, num_agents, 3), axis_order, dtype=torch.float64
    ).normal_()
    results = [
        (
            outputs,
            *torch.autograd.grad(
                outputs, (*tables, initial_state, *gru.parameters()), output_gradient
            ),
        )
        for outputs in (
            gru(projections, initial_state, first, torch.float64),
            torch.stack(states, dim=1),
        )
    ]
    torch.testing.assert_close(*results)
