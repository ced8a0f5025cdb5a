"""Evaluates the same episodes with messages muted, shuffled or round-tripped."""

import numpy as np
import torch
from torch import Tensor

from rllib_langcomm.analysis.definitions import TASK_DEFINITIONS
from rllib_langcomm.analysis.lockstep import run_in_lockstep
from rllib_langcomm.analysis.round_trip import RoundTripChannel
from rllib_langcomm.analysis.statistics import Metrics, compute_standard_error
from rllib_langcomm.inference.translator import Translator
from rllib_langcomm.networks.team import Channel
from rllib_langcomm.training.episode_statistics import EpisodeMetrics, concatenate_metrics
from rllib_langcomm.training.evaluation import make_evaluation_collectors


def make_shuffling_channel(rng: np.random.Generator) -> Channel:
    """Returns a channel that gives each env the messages of another. A single env gets zeros."""

    def shuffle_messages(messages: Tensor) -> Tensor:
        if len(messages) == 1:
            return torch.zeros_like(messages)
        return messages.roll(int(rng.integers(1, len(messages))), dims=0)

    return shuffle_messages


def compute_intervention_metrics(
    translator: Translator, intact_metrics: EpisodeMetrics, seed: int
) -> Metrics:
    """Returns each task metric under each intervention, and the standard error of its change.

    `intact_metrics` are those of the evaluation episodes for `seed`, in env order.
    """
    trained, metrics, rng = translator.trained, Metrics(), np.random.default_rng(seed)
    num_episodes = len(intact_metrics["episode_len_mean"])
    channels: dict[str, Channel] = {
        "muted": torch.zeros_like,
        "shuffled": make_shuffling_channel(rng),
        "roundtrip": RoundTripChannel(translator, rng),
    }
    collectors_by_channel = [
        make_evaluation_collectors(
            trained.team, trained.config.make_env, num_episodes, seed, channel
        )
        for channel in channels.values()
    ]
    batches = map(run_in_lockstep, zip(*collectors_by_channel, strict=True))
    for intervention, parts in zip(channels, zip(*batches, strict=True), strict=True):
        episode_metrics = concatenate_metrics(parts)
        for name in TASK_DEFINITIONS:
            if not np.isnan(values := episode_metrics[name]).any():
                error = compute_standard_error((values - intact_metrics[name]).tolist())
                metrics[f"{intervention}_{name}"] = float(values.mean())
                metrics[f"{intervention}_{name}_change_stderr"] = error
    return metrics
