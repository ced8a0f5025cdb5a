"""The Coin Game: collecting the other agent's coin gives 1 point, and costs that agent 2."""

from functools import partial

from langcomm_envs.coin_game.env import CoinGame
from langcomm_envs.wrappers.parallel_env_view import ParallelEnvView

__all__ = ["CoinGame", "parallel_env"]

parallel_env = partial(ParallelEnvView, CoinGame)
