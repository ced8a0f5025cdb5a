"""Runs the same episodes under several channels, with one forward pass per step for all."""

from collections.abc import Sequence

import numpy as np
import torch
import tree
from torch import Tensor

from rllib_langcomm import columns as col
from rllib_langcomm.training.episode_statistics import EpisodeMetrics
from rllib_langcomm.training.evaluation import take_in_env_order
from rllib_langcomm.training.rollout_collector import RolloutCollector


@torch.inference_mode()
def run_in_lockstep(collectors: Sequence[RolloutCollector]) -> list[EpisodeMetrics]:
    """Completes the first episode of every env, and returns each collector's episode metrics.

    The collectors must differ only in their channel. The results are those of running each alone,
    but on a few envs a forward pass costs mostly torch's call overhead, which they now share.
    """
    team, generator, count = collectors[0].team, collectors[0].generator, len(collectors)

    def apply_channels(messages: Tensor) -> Tensor:
        pairs = zip(collectors, messages.chunk(count), strict=True)
        return torch.cat([collector.channel(block) for collector, block in pairs])

    while any(collector.statistics.counted.any() for collector in collectors):
        arrays = {
            col.OBS: [collector.view.obs for collector in collectors],
            col.ACTION_MASK: [collector.view.action_mask for collector in collectors],
            col.MASK: [collector.view.alive for collector in collectors],
            col.FIRST: [collector.first for collector in collectors],
        }
        batch = {
            name: torch.from_numpy(np.concatenate(parts))[:, None] for name, parts in arrays.items()
        }
        state_in = tree.map_structure(
            lambda *parts: torch.cat(parts), *(collector.state for collector in collectors)
        )
        outputs = team.act(
            batch | {col.STATE_IN: state_in}, generator, channel=apply_channels, block_count=count
        )
        state_blocks = {
            name: values.chunk(count) for name, values in outputs[col.STATE_OUT].items()
        }
        actions, bits = (
            np.split(outputs[name].numpy()[:, 0], count) for name in (col.ACTIONS, col.BITS)
        )
        for index, collector in enumerate(collectors):
            state = {name: blocks[index] for name, blocks in state_blocks.items()}
            collector.apply_actions({col.ACTIONS: actions[index], col.BITS: bits[index]}, state)
            collector.statistics.counted &= ~collector.first
    return list(map(take_in_env_order, collectors))
