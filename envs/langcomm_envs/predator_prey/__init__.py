"""Predator-Prey: a team searches a grid for a stationary prey."""

from functools import partial

from langcomm_envs.predator_prey.env import PredatorPrey
from langcomm_envs.wrappers.parallel_env_view import ParallelEnvView

__all__ = ["PredatorPrey", "parallel_env"]

parallel_env = partial(ParallelEnvView, PredatorPrey)
