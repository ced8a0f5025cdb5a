"""The Algorithm that every method extends."""

import tempfile
import time
from pathlib import Path
from typing import Any, ClassVar, Self, override

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.utils import metrics as names
from ray.tune import Checkpoint

from rllib_langcomm.checkpoints.storage import CheckpointLocation
from rllib_langcomm.checkpoints.team_files import write_team_files
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.training.actor_resources import check_actor_resources
from rllib_langcomm.training.dataset_transfer import fetch_dataset, publish_dataset
from rllib_langcomm.training.device_trainer import build_device_trainer
from rllib_langcomm.training.episode_reporting import EpisodeReporter
from rllib_langcomm.training.memory import check_memory
from rllib_langcomm.training.minibatches import plan_minibatches
from rllib_langcomm.training.sampling import sample_rollouts
from rllib_langcomm.utils.ray_startup import is_cluster_local, start_ray

ENV_STEPS = (names.ENV_RUNNER_RESULTS, names.NUM_ENV_STEPS_SAMPLED_LIFETIME)


class TeamAlgorithm(Algorithm):
    """Samples fragments with `BatchedRunner`, and updates on them on-policy.

    To define a method, subclass this and set `config_class` to a subclass of `TeamConfig`.
    """

    config_class: ClassVar[type[TeamConfig]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # cloudpickle creates a script's class without attributes, and sets them afterwards.
        if "config_class" in vars(cls) and "_algorithm" not in vars(cls.config_class):
            cls.config_class._algorithm = (cls,)

    @classmethod
    @override
    def get_default_config(cls) -> TeamConfig:
        return cls.config_class(cls)

    @classmethod
    @override
    def default_resource_request(cls, config: Any) -> Any:
        # Tune's only per-trial call in the driver, against whose directory the path resolves.
        if source := config.get("dataset"):
            try:
                content = Path(source).expanduser().read_bytes()
            except OSError:
                content = None  # a built-in dataset, or a file on the trial's node
            publish_dataset(str(source), content)
        return super().default_resource_request(config)

    def __init__(self, config: Any = None, dataset: bytes | None = None, **kwargs: Any) -> None:
        """Builds the runners and learners, and starts a local Ray cluster if none is running.

        Args:
            config: An instance of `config_class`, or a dict of its settings.
            dataset: The content of a dataset file, which replaces the config's `dataset`.
            **kwargs: Passed to RLlib's `Algorithm`.
        """
        self._dataset_content = dataset
        super().__init__(config=config, **kwargs)

    @override
    def setup(self, config: TeamConfig) -> None:
        self._episode_reporter = EpisodeReporter()
        check_memory(config, includes_actors=is_cluster_local())
        catalog = config.build_catalog()
        if self._dataset_content is None and self._storage and config.dataset:
            self._dataset_content = fetch_dataset(str(config.dataset))
        content = self._dataset_content = catalog.attach_dataset(self._dataset_content)
        start_ray()  # RLlib would start a cluster that listens on every interface
        check_actor_resources(config)
        super().setup(config)
        results = self.learner_group.foreach_learner(
            lambda learner: learner.catalog.attach_dataset(content) and None
        )
        if failures := [result for result in results if not result.ok]:
            raise failures[0].get()
        self._device_trainer = build_device_trainer(self)

    @override
    def step(self) -> dict[str, Any]:
        start, steps = time.perf_counter(), self.metrics.peek(ENV_STEPS, default=0)
        result, key = super().step(), names.ENV_RUNNER_RESULTS
        result[key] = self._episode_reporter.fill_missing_means(result.get(key, {}))
        steps = self.metrics.peek(ENV_STEPS, default=0) - steps
        return result | {
            "env_steps_per_second": steps / (time.perf_counter() - start),
            "uses_cuda_graph": self._device_trainer is not None,
        }

    @override
    def training_step(self) -> None:
        if self._device_trainer is not None:
            env_steps = self.metrics.peek(ENV_STEPS, default=0)
            runner_result, learner_result = self._device_trainer.train(env_steps)
            self._log_runner_results([runner_result])
            self.metrics.aggregate([learner_result], key=names.LEARNER_RESULTS)
            return
        with self.metrics.log_time((names.TIMERS, names.ENV_RUNNER_SAMPLING_TIMER)):
            rollouts, runner_results = sample_rollouts(self.env_runner_group, self.config)
        if not rollouts:
            return
        self._log_runner_results(runner_results)
        with self.metrics.log_time((names.TIMERS, names.LEARNER_UPDATE_TIMER)):
            learner_results = self.learner_group.update(
                episodes=rollouts,
                timesteps={names.NUM_ENV_STEPS_SAMPLED_LIFETIME: self.metrics.peek(ENV_STEPS)},
                **plan_minibatches(self.config, sum(map(len, rollouts))),
            )
        self.metrics.aggregate(learner_results, key=names.LEARNER_RESULTS)
        with self.metrics.log_time((names.TIMERS, names.SYNCH_WORKER_WEIGHTS_TIMER)):
            # Waiting for the runners keeps sampling on-policy, and deterministic.
            self.env_runner_group.sync_weights(
                from_worker_or_learner_group=self.learner_group,
                timeout_seconds=self.config.sample_timeout_s,
            )

    def _log_runner_results(self, runner_results: list[dict[str, Any]]) -> None:
        results = self._episode_reporter.resolve_blocks(runner_results)
        self.metrics.aggregate(results, key=names.ENV_RUNNER_RESULTS)

    @override
    def cleanup(self) -> None:
        self._device_trainer = None  # frees the graph's memory for the process's next trial
        super().cleanup()

    @override
    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = super().get_ctor_args_and_kwargs()
        return args, kwargs | {"dataset": self._dataset_content}

    @override
    def save_to_path(self, path: Any = None, *, filesystem: Any = None, **kwargs: Any) -> str:
        location = CheckpointLocation.parse(path or tempfile.mkdtemp(), filesystem)
        state = self.learner_group.get_state(f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}")
        weights = state[COMPONENT_LEARNER][COMPONENT_RL_MODULE][DEFAULT_MODULE_ID]
        weights = {name.removeprefix("team."): array for name, array in weights.items()}
        metadata = self.config.build_metadata(int(self.metrics.peek(ENV_STEPS, default=0)))
        with location.open_for_writing() as directory:
            super().save_to_path(directory, **kwargs)
            write_team_files(Path(directory), metadata, weights, self._dataset_content)
        return location.path if location.is_local else str(path)

    @override
    def restore_from_path(self, path: Any, *, filesystem: Any = None, **kwargs: Any) -> None:
        with CheckpointLocation.parse(path, filesystem).open_for_reading() as directory:
            super().restore_from_path(directory, **kwargs)

    @classmethod
    @override
    def from_checkpoint(cls, path: Any, filesystem: Any = None, **kwargs: Any) -> Self:
        if isinstance(path, Checkpoint):
            path, filesystem = path.path, path.filesystem
        with CheckpointLocation.parse(path, filesystem).open_for_reading() as directory:
            return super().from_checkpoint(directory, **kwargs)

    @override
    def save(self, checkpoint_dir: Any = None) -> Any:
        if checkpoint_dir is None:
            return super().save()
        location = CheckpointLocation.parse(checkpoint_dir)
        with location.open_for_writing() as directory:
            result = super().save(directory)
        if not location.is_local:
            result.checkpoint = Checkpoint(location.path, location.filesystem)
        return result

    @override
    def restore(self, checkpoint_path: Any) -> None:
        if isinstance(checkpoint_path, str | Path):
            location = CheckpointLocation.parse(checkpoint_path)
            checkpoint_path = Checkpoint(location.path, location.filesystem)
        super().restore(checkpoint_path)
