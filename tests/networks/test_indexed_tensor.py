"""Computation on deduplicated rows, compared with the dense computation."""

from helpers.teams import (
    TeamHarness,
    assert_close,
    every_method,
    shared_and_separate_weights,
)
from rllib_langcomm import columns as col
from rllib_langcomm.networks.indexed_tensor import IndexedTensor


@every_method
@shared_and_separate_weights
def test_deduplication_preserves_losses_and_gradients(method, shared, monkeypatch):
    harness = TeamHarness(method, "signal", share_weights=shared)
    batch = harness.collect_batch()
    # Four symbols, times two values of the last-step flag.
    assert len(IndexedTensor.deduplicate(batch[col.OBS]).values) == 8
    deduplicated = harness.compute_losses_and_gradients(batch)
    monkeypatch.setattr(IndexedTensor, "deduplicate", IndexedTensor.from_dense)
    assert_close(deduplicated, harness.compute_losses_and_gradients(batch))
