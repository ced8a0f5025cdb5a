"""The main configs of the built-in envs, and rollouts of a uniformly random policy."""

import numpy as np
import pytest

VARIANTS = {
    "pp_v0": ("predator_prey", {"vision": 0}),
    "pp_v1": ("predator_prey", {}),
    "pp_tiny": ("predator_prey", {"size": 2, "vision": 2, "n_predators": 2}),
    "usar": ("usar", {"max_steps": 15}),
    "usar_scout": ("usar", {"rules": "scout"}),
    "coin_game": ("coin_game", {"max_steps": 15, "spawn_prob": 0.02}),
    "signal": ("signal", {"max_steps": 3}),
}
parametrize_variants = pytest.mark.parametrize(
    ("env_name", "env_config"), VARIANTS.values(), ids=VARIANTS
)


def sample_legal_actions(view, rng):
    return (rng.random(view.action_mask.shape) * view.action_mask).argmax(axis=-1)


def generate_random_steps(env, step_count, seed=0):
    rng, view = np.random.default_rng(seed), env.reset()
    for _ in range(step_count):
        step = env.step(sample_legal_actions(view, rng))
        view = step.view
        yield step
