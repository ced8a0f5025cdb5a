"""Samples and updates on the learner's GPU, with one CUDA graph for each iteration."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from langcomm_envs.array_env import ArrayEnv
from rllib_langcomm.language.device_lookup import can_tabulate_keys
from rllib_langcomm.networks.precision import use_tf32
from rllib_langcomm.networks.recurrent import Gru
from rllib_langcomm.training.cuda_graph import GraphedFunction
from rllib_langcomm.training.minibatches import iterate_minibatches, plan_minibatches
from rllib_langcomm.training.rollout_collector import Rollout
from rllib_langcomm.training.rollouts_to_batch import concatenate_rollouts
from rllib_langcomm.utils.devices import is_host


def build_device_trainer(algorithm: Any) -> DeviceTrainer | None:
    """Returns None if `algorithm` trains on a CPU, or if its iteration cannot be captured."""
    config = algorithm.config
    if not config.use_cuda_graph or config.num_env_runners or config.num_learners:
        return None
    (result,) = algorithm.learner_group.foreach_learner(lambda learner: learner)
    runner, learner = algorithm.env_runner, result.get()
    return DeviceTrainer(runner, learner) if _can_capture(runner, learner) else None


def _can_capture(runner: Any, learner: Any) -> bool:
    config, catalog = learner.config, learner.catalog
    env = catalog.context.env
    if is_host(learner.device) or not isinstance(env, ArrayEnv) or config.torch_compile_learner:
        return False
    if learner.has_user_connectors or (catalog.text_columns and not can_tabulate_keys(env)):
        return False
    agent = learner.module[DEFAULT_MODULE_ID].team.agents[0]
    networks = [*agent.children(), *agent.heads.values()]
    components = [runner, learner, *catalog.terms, *catalog.connectors, *networks]
    # A graph would silently freeze any Python state, so a user's class has to opt in.
    return all(
        type(component).__module__.startswith(("rllib_langcomm.", "torch."))
        or getattr(component, "capturable", False)
        for component in components
    )


class DeviceTrainer:
    """Trains with a local `BatchedRunner` and `TeamLearner`.

    It has its own CUDA stream, so the graphs of Algorithms in several threads overlap.
    """

    def __init__(self, runner: Any, learner: Any) -> None:
        self._runner, self._learner, self._config = runner, learner, learner.config
        # The runner's parameters become views of the learner's, and need no synchronization.
        weights = learner.module[DEFAULT_MODULE_ID].state_dict()
        runner.module.load_state_dict(weights, strict=False, assign=True)
        for module in (*runner.module.modules(), *learner.module[DEFAULT_MODULE_ID].modules()):
            if isinstance(module, Gru):
                module.use_fused_kernels = True
        config = self._config
        fragment_steps = config.num_envs_per_env_runner * config.rollout_fragment_length
        self._fragment_count = math.ceil(config.total_train_batch_size / fragment_steps)
        self._batch_steps = self._fragment_count * fragment_steps
        self._device_module = torch.get_device_module(learner.device)
        self._stream = self._device_module.Stream(learner.device)
        self._restore_count = -1

    def train(self, env_steps: int) -> tuple[Any, Any]:
        """Runs the iterations of one report, and only then waits for the device.

        Args:
            env_steps: The number of env steps sampled so far, for the schedules.

        Returns:
            The metrics of the runner, and those of the learner.
        """
        runner, learner = self._runner, self._learner
        min_steps = max(self._config.min_sample_timesteps_per_iteration or 0, 1)
        with self._use_stream():
            # A restore replaces tensors that the graph refers to. The episodes may hold a NaN.
            if self._restore_count != learner.restore_count:
                self._restore_count = learner.restore_count
                runner.discard_episodes()
                generator = runner.get_training_collector().generator
                self._iteration = GraphedFunction(self._run_iteration, generator)
            for _ in range(math.ceil(min_steps / self._batch_steps)):
                env_steps += self._batch_steps
                timesteps = {NUM_ENV_STEPS_SAMPLED_LIFETIME: env_steps}
                learner.before_gradient_based_update(timesteps=timesteps)
                rollouts, minibatch_sizes, total_loss = self._iteration()
                for rollout in rollouts:
                    runner.log_fragment(rollout)
                learner.log_update(minibatch_sizes, self._batch_steps)
            learner.metrics.log_value(
                (DEFAULT_MODULE_ID, learner.TOTAL_LOSS_KEY), total_loss.item(), window=1
            )
            learner.after_gradient_based_update(timesteps=timesteps)
            return runner.get_metrics(), learner.metrics.reduce()

    @contextmanager
    def _use_stream(self) -> Iterator[None]:
        outer_stream = self._device_module.current_stream(self._learner.device)
        self._stream.wait_stream(outer_stream)
        with self._device_module.stream(self._stream):
            yield
        outer_stream.wait_stream(self._stream)

    def _run_iteration(self) -> tuple[list[Rollout], list[int], Tensor]:
        """Returns the rollouts, each minibatch's number of env steps, and the last total loss."""
        collector = self._runner.get_training_collector()
        length = self._config.rollout_fragment_length
        minibatch_sizes = []
        with use_tf32(self._config.bfloat16):
            rollouts = [collector.collect_fragment(length) for _ in range(self._fragment_count)]
            batch = concatenate_rollouts(rollouts, self._learner.device)
            self._learner.run_connectors(batch)
            plan = plan_minibatches(self._config, self._batch_steps)
            for minibatch in iterate_minibatches(batch, **plan):
                total_loss = self._learner.update_from_minibatch(minibatch)
                minibatch_sizes.append(len(Rollout(minibatch)))
        return rollouts, minibatch_sizes, total_loss
