"""The EnvRunner of the vectorized pipeline."""

from typing import Any, override

import numpy as np
import ray
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import metrics as names
from ray.rllib.utils.checkpoints import Checkpointable
from ray.rllib.utils.framework import get_device

from langcomm_envs import ArrayEnv
from rllib_langcomm import columns as col
from rllib_langcomm.training.episode_reporting import (
    EPISODE_BLOCKS,
    EpisodeBlockBuffer,
    reduce_episode_metrics,
)
from rllib_langcomm.training.episode_statistics import (
    DeviceEpisodeStatistics,
    EpisodeMetrics,
    concatenate_metrics,
    count_episodes,
)
from rllib_langcomm.training.evaluation import (
    EVALUATION_STREAM,
    TRAINING_STREAM,
    make_collector,
    split_into_batches,
)
from rllib_langcomm.training.rollout_collector import Rollout, RolloutCollector
from rllib_langcomm.utils.devices import is_host


class BatchedRunner(EnvRunner, Checkpointable):
    """Steps a `VectorEnv`, and returns `Rollout` arrays instead of episode objects."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._collector: RolloutCollector | None = None
        self._weights_seq_no = 0
        self._collector_count = 0
        self._evaluation_metrics: list[EpisodeMetrics] = []
        self._has_unreported_fragments = False
        self.make_env()
        self.make_module()

    @override
    def make_env(self) -> None:
        self.env = self.config.make_env()

    @override
    def make_module(self) -> None:
        spec = self.config.get_rl_module_spec(spaces=self.get_spaces(), inference_only=True)
        # A local runner shares its process, and so its GPU, with a local learner.
        local_gpus = 0 if self.config.num_learners else self.config.num_gpus_per_learner
        gpus = self.config.num_gpus_per_env_runner if self.worker_index else local_gpus
        self.module = spec.build().to(get_device(self.config, gpus))

    @override
    def get_spaces(self) -> dict[str, Any]:
        spaces = (self.env.observation_space, self.env.action_space)
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    @override
    def assert_healthy(self) -> None:
        assert self.env is not None and self.module is not None

    @override
    def sample(
        self, *, num_timesteps: int | None = None, num_episodes: int | None = None, **kwargs: Any
    ) -> list[Rollout]:
        """Returns a training fragment or, given a count, evaluation rollouts from new envs."""
        if num_episodes is not None:
            return [
                self._sample_episodes(num_envs) for num_envs in split_into_batches(num_episodes)
            ]
        if num_timesteps is not None:
            collector = self._make_collector(1, EVALUATION_STREAM)
            return (
                [self._log_evaluation(collector, collector.collect_fragment(num_timesteps))]
                if num_timesteps
                else []
            )
        rollout = self.get_training_collector().collect_fragment(
            self.config.rollout_fragment_length
        )
        self.log_fragment(rollout)
        # RLlib assigns whole objects to learners, so return one for each.
        return rollout.split(max(self.config.num_learners, 1))

    def get_training_collector(self) -> RolloutCollector:
        """Returns the collector of fragments. For a CUDA graph, it steps the env on the GPU."""
        if self._collector is None:
            num_envs = self.config.num_envs_per_env_runner
            device = next(self.module.parameters()).device
            is_local_gpu = not (self.worker_index or is_host(device))
            on_device = (
                self.config.use_cuda_graph and is_local_gpu and isinstance(self.env, ArrayEnv)
            )
            self._collector = self._make_collector(num_envs, TRAINING_STREAM, on_device)
            self._block_buffer = EpisodeBlockBuffer(num_envs)
        return self._collector

    def log_fragment(self, rollout: Rollout) -> None:
        """Records one executed training fragment for `get_metrics`, without synchronizing."""
        collector = self.get_training_collector()
        if isinstance(collector.statistics, DeviceEpisodeStatistics):
            collector.statistics.queue_fragment(rollout.episode_records)
        self._log_env_steps(len(rollout))
        self._has_unreported_fragments = True

    def _make_collector(
        self, num_envs: int, stream: int, on_device: bool = False
    ) -> RolloutCollector:
        # The key has the update count, so that a restored runner does not repeat episodes.
        key = [stream, self.worker_index or 0, self._weights_seq_no, self._collector_count]
        self._collector_count += 1
        seeds = np.random.SeedSequence(self.config.seed, spawn_key=key)
        team, explore = self.module.team, self.config.explore
        return make_collector(
            team, self.config.make_env, num_envs, seeds, explore, on_device=on_device
        )

    def _sample_episodes(self, num_envs: int) -> Rollout:
        collector = self._make_collector(num_envs, EVALUATION_STREAM)
        mask = np.stack([step[col.MASK] for step in collector.iterate_first_episodes()], axis=1)
        # Evaluation only counts steps, so keep just the masks of the steps that were taken.
        active_mask = mask[mask.any(-1)][None]
        return self._log_evaluation(
            collector, Rollout({col.MASK: active_mask, col.FIRST: active_mask[..., 0]})
        )

    def _log_evaluation(self, collector: RolloutCollector, rollout: Rollout) -> Rollout:
        episode_metrics = collector.statistics.take()
        self._evaluation_metrics.append(episode_metrics)
        self._log_episodes(count_episodes(episode_metrics))
        self._log_env_steps(len(rollout))
        return rollout

    def _log_env_steps(self, count: int) -> None:
        self.metrics.log_value(names.NUM_ENV_STEPS_SAMPLED, count, reduce="sum")
        self.metrics.log_value(names.NUM_ENV_STEPS_SAMPLED_LIFETIME, count, reduce="lifetime_sum")

    def _log_episodes(self, count: int) -> None:
        self.metrics.log_value(names.NUM_EPISODES, count, reduce="sum")
        self.metrics.log_value(names.NUM_EPISODES_LIFETIME, count, reduce="lifetime_sum")

    @override
    def get_metrics(self) -> dict[str, Any]:
        """After a training fragment, the result has `EPISODE_BLOCKS` for an `EpisodeReporter`."""
        results = reduce_episode_metrics(concatenate_metrics(self._evaluation_metrics))
        self._evaluation_metrics = []
        if self._has_unreported_fragments:
            self._has_unreported_fragments = False
            statistics = self.get_training_collector().statistics
            # RLlib's means skip NaN. Tune's CSV has only the columns of the first result.
            self.metrics.log_dict(
                dict.fromkeys(statistics.list_metric_names(), np.nan), reduce="mean"
            )
            env_indices, metrics = statistics.take_with_env_indices()
            self._log_episodes(len(env_indices))
            blocks = self._block_buffer.push(env_indices, metrics)
            results[EPISODE_BLOCKS] = self.worker_index or 0, blocks
        return self.metrics.reduce() | results

    @override
    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> Any:
        if not self._check_component(COMPONENT_RL_MODULE, components, not_components):
            return {}
        return {
            COMPONENT_RL_MODULE: {DEFAULT_MODULE_ID: self.module.get_state()},
            names.WEIGHTS_SEQ_NO: self._weights_seq_no,
        }

    @override
    def set_state(self, state: dict[str, Any]) -> None:
        if COMPONENT_RL_MODULE in state:
            weights = state[COMPONENT_RL_MODULE]
            weights = ray.get(weights) if isinstance(weights, ray.ObjectRef) else weights
            self.module.set_state(weights[DEFAULT_MODULE_ID])
            self._weights_seq_no = state.get(names.WEIGHTS_SEQ_NO, 0)

    @override
    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), {"config": self.config}

    @override
    def stop(self) -> None:
        self.discard_episodes()

    def discard_episodes(self) -> None:
        """Makes the next fragment start new episodes."""
        self._collector = None
