"""Signal: a minimal env that requires communication."""

from functools import partial

from langcomm_envs.signal.env import Signal
from langcomm_envs.wrappers.parallel_env_view import ParallelEnvView

__all__ = ["Signal", "parallel_env"]

parallel_env = partial(ParallelEnvView, Signal)
