"""Urban search and rescue: three agents defuse five bombs in five rooms."""

from functools import partial

from langcomm_envs.usar.env import Usar
from langcomm_envs.wrappers.parallel_env_view import ParallelEnvView

__all__ = ["Usar", "parallel_env"]

parallel_env = partial(ParallelEnvView, Usar)
