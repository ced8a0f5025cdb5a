"""Divides an update's batch into minibatches."""

import math
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import torch
import tree

from rllib_langcomm import columns as col
from rllib_langcomm.training.rollout_collector import Batch


def plan_minibatches(config: Any, env_steps: int) -> dict[str, Any]:
    """Returns the arguments of `LearnerGroup.update` for a batch of `env_steps`.

    RLlib's `minibatch_size` is per learner. Here it covers all learners, so `num_learners` does not
    change the number of gradient steps.
    """
    epochs, minibatch_size = config.num_epochs, min(config.minibatch_size, env_steps)
    plan = {
        "num_epochs": epochs,
        "minibatch_size": minibatch_size,
        # The envs are independent, so a single epoch needs no shuffle.
        "shuffle_batch_per_epoch": config.shuffle_batch_per_epoch and epochs > 1,
    }
    if config.num_learners > 1:
        length = config.rollout_fragment_length
        fragment_count = minibatch_size // length
        # Half a fragment more, because RLlib rounds down after a floating-point division.
        plan["minibatch_size"] = (math.ceil(fragment_count / config.num_learners) + 0.5) * length
        plan["num_total_minibatches"] = math.ceil(epochs * (env_steps // length) / fragment_count)
    return plan


def iterate_minibatches(
    batch: Batch, num_epochs: int, minibatch_size: int, shuffle_batch_per_epoch: bool
) -> Iterator[Batch]:
    """Cycles through the fragments as RLlib's iterator does, but shuffles on the batch's device."""
    (fragment_count, length), device = batch[col.FIRST].shape, batch[col.FIRST].device
    size = minibatch_size // length
    starts = range(0, num_epochs * fragment_count, size)
    # The last minibatch may extend into one more epoch. The first epoch is not shuffled.
    orders = [torch.arange(fragment_count, device=device)] * (num_epochs + 1)
    if shuffle_batch_per_epoch:
        orders[1:] = torch.rand(num_epochs, fragment_count, device=device).argsort()
    order = torch.cat(orders)
    for start in starts:
        positions = slice(start, start + size)
        # A slice is a view, and so needs no kernel.
        selection = positions if positions.stop <= fragment_count else order[positions]
        yield tree.map_structure(itemgetter(selection), batch)
