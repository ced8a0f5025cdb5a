"""The CUDA scan of the GRU, with stand-ins for its two kernels. The GPU tests use the real ones."""

from types import SimpleNamespace

import torch

from helpers.teams import assert_close
from rllib_langcomm.networks import fused_gru
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.networks.recurrent import Gru


def compute_cell(inputs, product, previous):
    (input_r, input_z, input_n), (r, z, hidden_n) = inputs.chunk(3, 1), product.chunk(3, 1)
    reset, update = (input_r + r).sigmoid(), (input_z + z).sigmoid()
    candidate = (input_n + reset * hidden_n).tanh()
    workspace = torch.cat([reset, update, candidate, previous, hidden_n], dim=1)
    return candidate + update * (previous - candidate), workspace


def compute_cell_gradients(d_state, workspace, has_bias):
    reset, update, candidate, previous, hidden_n = workspace.chunk(5, 1)
    d_z = d_state * (previous - candidate) * (1 - update) * update
    d_n = d_state * (1 - update) * (1 - candidate**2)
    d_r = d_n * hidden_n * (1 - reset) * reset
    d_inputs, d_product = torch.cat([d_r, d_z, d_n], 1), torch.cat([d_r, d_z, d_n * reset], 1)
    return d_inputs, d_product, d_state * update, None, None


def test_fused_scan_has_the_states_and_gradients_of_the_cpu_scan(monkeypatch):
    kernels = SimpleNamespace(
        _thnn_fused_gru_cell=compute_cell, _thnn_fused_gru_cell_backward=compute_cell_gradients
    )
    monkeypatch.setattr(fused_gru, "aten", kernels)
    torch.manual_seed(0)
    gru, first = Gru(8), torch.rand(4, 5) < 0.3
    torch.nn.init.normal_(gru.candidate.bias)
    inputs = torch.randn(4, 5, 3, 24, requires_grad=True)
    state = torch.randn(4, 3, 8, requires_grad=True)

    def compute_states_and_gradients():
        states = gru([IndexedTensor.from_dense(inputs)], state, first, torch.float32)
        return states, torch.autograd.grad(states.sin().sum(), [inputs, state, *gru.parameters()])

    expected = compute_states_and_gradients()
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    assert_close(compute_states_and_gradients(), expected)
