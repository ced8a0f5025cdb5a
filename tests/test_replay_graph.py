"""The CUDA-graph emulation that the device tests rely on."""

import numpy as np
import pytest
import torch

from helpers.replay_graph import CaptureError, ReplayGraph


def test_replay_updates_tensors_in_place_and_freezes_python_values():
    in_place, rebound, increment = torch.zeros(1), torch.zeros(1), 1
    with ReplayGraph() as graph:
        in_place += increment
        rebound = rebound + 1
    increment = 10
    graph.replay()
    assert (in_place.item(), rebound.item(), graph.operator_count) == (2, 1, 2)


@pytest.mark.parametrize(
    "operation",
    [
        lambda tensor: tensor.sum().item(),
        lambda tensor: tensor[tensor > 0],
        lambda tensor: tensor + torch.tensor([1.0, 2.0]),
        torch.nonzero,
        np.asarray,
        lambda tensor: tensor.numpy(),
        lambda tensor: tensor.tolist(),
    ],
)
def test_recording_rejects_host_transfers_and_dynamic_shapes(operation):
    tensor = torch.ones(2)
    with pytest.raises(CaptureError), ReplayGraph():
        operation(tensor)
    assert tensor.tolist() == [1, 1]
