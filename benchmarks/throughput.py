"""Compares the methods' throughput with stock multi-agent PPO with an LSTM, on one core.

    python benchmarks/throughput.py [--width 128] [--epochs 1] [--batch 8192] [--minibatch 2048]

By default, every case uses the env, hidden size, epochs and batch sizes of the example glc_pp_v0.
"""

import argparse
import json
import logging
import os
import warnings
from contextlib import ExitStack
from typing import Any, override

# Before torch and Ray are imported, so that their threads and processes inherit both limits.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import pandas as pd
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

from langcomm_envs import ENVS
from langcomm_envs.wrappers.parallel_env_view import ParallelEnvView
from rllib_langcomm.methods import METHODS
from rllib_langcomm.utils.temporary_ray import temporary_ray
from timing import open_throughput_meter

SEQUENCE_LENGTH = 16

METHOD_CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "GLC": ("GLC", {}),
    "LGToM": ("LGToM", {}),
    "GLC, float32 only": ("GLC", {"bfloat16": False}),
    "LGToM, float32 only": ("LGToM", {"bfloat16": False}),
    "Proto": ("Proto", {"differentiable_channel": True}),
    "Proto, no gradient in the channel": (
        "Proto",
        {"differentiable_channel": False, "message_policy_weight": 1.0},
    ),
}


class StockPettingZooEnv(ParallelPettingZooEnv):
    """RLlib's wrapper, with ordered agent ids and with empty infos, which episodes would store.

    All agents of a built-in env finish in the same step, so the wrapper detects each episode's end.
    """

    def __init__(self, env: ParallelEnvView) -> None:
        super().__init__(env)
        self.agents, self.possible_agents = list(env.possible_agents), list(env.possible_agents)

    @override
    def reset(self, **options: Any) -> tuple[Any, ...]:
        return super().reset(**options)[0], {}

    @override
    def step(self, action_dict: dict[str, Any]) -> tuple[Any, ...]:
        return *super().step(action_dict)[:-1], {}


def build_stock_config(options: argparse.Namespace, num_envs: int) -> AlgorithmConfig:
    """One shared policy with one encoder for actions and values, no KL term and no messages."""

    def make_env(_: Any = None) -> ParallelEnvView:
        return ParallelEnvView(ENVS[options.game], **options.env_config)

    register_env("stock", lambda _: StockPettingZooEnv(make_env()))
    vector_env, hidden_size = make_env().vector_env, options.width
    model = DefaultModelConfig(
        fcnet_hiddens=[hidden_size, hidden_size],
        fcnet_activation="relu",
        head_fcnet_hiddens=[],
        vf_share_layers=True,
        use_lstm=True,
        lstm_cell_size=hidden_size,
        max_seq_len=SEQUENCE_LENGTH,
    )
    config = (
        PPOConfig()
        .environment("stock", disable_env_checking=True)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=num_envs)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *args, **kwargs: "shared")
        .rl_module(model_config=model)
        .reporting(log_gradients=False)
        .training(
            train_batch_size_per_learner=options.batch,
            # A shared policy counts its minibatch in agent steps.
            minibatch_size=options.minibatch * len(vector_env.agents),
            num_epochs=options.epochs,
            use_kl_loss=False,
        )
    )
    if len(vector_env.observation_space.shape) > 1:
        config.env_runners(env_to_module_connector=lambda *_: FlattenObservations(multi_agent=True))
    return config


def build_vectorized_config(
    options: argparse.Namespace, method: str, settings: dict[str, Any]
) -> AlgorithmConfig:
    config = METHODS[method].get_default_config()
    return config.environment(options.game, env_config=options.env_config).training(
        hidden_size=options.width,
        num_envs_per_env_runner=options.batch // SEQUENCE_LENGTH,
        rollout_fragment_length=SEQUENCE_LENGTH,
        train_batch_size=options.batch,
        minibatch_size=options.minibatch,
        num_epochs=options.epochs,
        **settings,
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch", type=int, default=8192, help="in env steps")
    parser.add_argument("--minibatch", type=int, default=2048, help="in env steps")
    parser.add_argument("--game", choices=ENVS, default="predator_prey")
    parser.add_argument("--env-config", type=json.loads, metavar="JSON")
    parser.add_argument("--seconds", type=float, default=3, help="the duration of each measurement")
    parser.add_argument("--rounds", type=int, default=5, help="measurements per case")
    parser.add_argument(
        "--stock-envs",
        type=int,
        nargs="+",
        default=[64, 128, 256],
        help="the env counts to try for stock PPO",
    )
    options = parser.parse_args()
    if options.env_config is None:
        options.env_config = {"vision": 0} if options.game == "predator_prey" else {}
    return options


def main() -> None:
    options = parse_options()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    print(f"Env steps/s with {vars(options)}")
    stock_configs = {
        f"Stock PPO, {num_envs} envs": build_stock_config(options, num_envs)
        for num_envs in options.stock_envs
    }
    method_configs = {
        name: build_vectorized_config(options, *case) for name, case in METHOD_CASES.items()
    }
    with temporary_ray(None), ExitStack() as stack:
        meters = {
            name: stack.enter_context(open_throughput_meter(config))
            for name, config in (stock_configs | method_configs).items()
        }
        # Interleave the cases, so that drift in the machine's speed affects all of them equally.
        throughputs = pd.DataFrame(
            {name: measure(options.seconds) for name, measure in meters.items()}
            for _ in range(options.rounds)
        )
    medians = throughputs.median()
    ratios = throughputs.div(throughputs[medians[list(stock_configs)].idxmax()], axis=0)
    for name, ratio in ratios.items():
        speedup = (
            f"{ratio.median():.1f} times stock's best ({ratio.min():.1f} to {ratio.max():.1f})"
        )
        print(f"{name:<36}{medians[name]:>9,.0f}  {speedup}")
    for name, (method, _) in METHOD_CASES.items():
        if method == "Proto":
            time_ratio = (throughputs[name] / throughputs["LGToM"]).median()
            print(f"LGToM takes {time_ratio:.2f} times the time of {name}.")


if __name__ == "__main__":
    main()
