"""Matmuls in bfloat16, compared with float32."""

import pytest
import torch

from helpers.teams import (
    TeamHarness,
    every_method,
)
from rllib_langcomm import columns as col


@pytest.fixture
def native_bfloat16(monkeypatch):
    """Reports native bfloat16 support. A CPU without it emulates bfloat16."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})


@every_method
def test_bfloat16_approximates_gradient_and_preserves_rollout(method, native_bfloat16):
    batches, gradients = [], []
    for bfloat16 in (True, False):
        harness = TeamHarness(method, hidden_size=128, bfloat16=bfloat16, perturbation_stddev=0.03)
        batches.append(harness.collect_batch())
        gradients_by_name = harness.compute_losses_and_gradients(batches[-1])
        gradients.append(
            torch.cat(
                [gradients_by_name[name].flatten() for name, _ in harness.team.named_parameters()]
            )
        )
    torch.testing.assert_close(*batches, rtol=0, atol=0)
    bfloat16_gradient, expected = gradients
    assert 0 < (bfloat16_gradient - expected).norm() < 0.1 * expected.norm()


def test_cpu_without_bfloat16_trains_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    harnesses = [
        TeamHarness("GLC", hidden_size=128, bfloat16=bfloat16) for bfloat16 in (True, False)
    ]
    torch.testing.assert_close(
        *(harness.team(harness.collect_batch())[col.VALUES] for harness in harnesses),
        rtol=0,
        atol=0,
    )
