"""Muon, and the assignment of parameters to optimizers."""

import pytest
import torch

from helpers.teams import (
    TeamHarness,
    assert_close,
)
from rllib_langcomm.settings import Settings
from rllib_langcomm.training.optimizers import Muon, build_optimizers


def test_muon_updates_matrices_independently_and_bfloat16_approximates_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    torch.manual_seed(0)
    gradients = [scale * torch.randn(256, 128) for scale in (1e-4, 1, 100)]

    def compute_updates(gradients, bfloat16):
        matrices = [torch.zeros_like(gradient, requires_grad=True) for gradient in gradients]
        for matrix, gradient in zip(matrices, gradients, strict=True):
            matrix.grad = gradient
        optimizer = Muon(matrices, bfloat16=bfloat16)
        optimizer.param_groups[0]["lr"] = 1.0
        optimizer.step()
        return torch.stack(matrices)

    expected = torch.cat([compute_updates([gradient], False) for gradient in gradients])
    assert_close(compute_updates(gradients, False), expected)
    assert 0 < (compute_updates(gradients, True) - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("shape", [(16, 64), (96, 32)])
def test_muon_update_is_approximately_orthogonalized_gradient(shape):
    torch.manual_seed(0)
    matrix = torch.zeros(shape, requires_grad=True)
    left_vectors, _, right_vectors = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix.grad = left_vectors @ torch.logspace(0, 1.2, min(shape)).diag() @ right_vectors
    optimizer = Muon([matrix])
    optimizer.param_groups[0]["lr"] = 0.01
    optimizer.step()
    # In the gradient's singular basis, divided by the scale that matches Adam's update size.
    update = left_vectors.T @ -matrix.detach() @ right_vectors.T / (0.01 * 0.2 * max(shape) ** 0.5)
    assert_close(update, update.diag().diag())
    assert 0.65 < update.diag().min() <= update.diag().max() < 1.25


@pytest.mark.parametrize("name", ["muon", "adam", "rmsprop"])
def test_every_parameter_has_exactly_one_optimizer(name):
    team = TeamHarness("GLC").team
    optimizers = build_optimizers(Settings(optimizer_name=name), team)
    parameter_ids = [
        id(parameter)
        for optimizer in optimizers.values()
        for parameter in optimizer.param_groups[0]["params"]
    ]
    assert name in optimizers
    assert sorted(parameter_ids) == sorted(map(id, team.parameters()))
