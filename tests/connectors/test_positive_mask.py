"""The mask of positives for the contrastive loss."""

import torch

from rllib_langcomm.connectors.neighbours import compute_positive_mask


def test_positive_mask_is_limited_to_episode_and_window():
    first = torch.tensor([[1, 0, 0, 1, 0], [0, 1, 0, 0, 0]], dtype=torch.bool)
    positive_steps = [
        [row.nonzero().flatten().tolist() for row in env_mask]
        for env_mask in compute_positive_mask(first, 2)
    ]
    assert positive_steps[0] == [[0, 1, 2], [0, 1, 2], [0, 1, 2], [3, 4], [3, 4]]
    assert positive_steps[1] == [[0], [1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 4], [2, 3, 4]]
