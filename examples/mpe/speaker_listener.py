"""mpe2's speaker-listener env with its channel disabled, a text interface and a key function.

The speaker observes which of three landmarks is the goal, and cannot move. The listener can move,
and observes the landmarks' positions. In this directory, use `env: speaker_listener:make`.
"""

from typing import Any, override

import numpy as np
from gymnasium.spaces import Discrete
from mpe2 import simple_speaker_listener_v4
from numpy.typing import NDArray
from pettingzoo.utils import BaseParallelWrapper

from langcomm_envs import NULL, KeyField, TextInterface, with_language

COLOURS = ("red", "green", "blue")
SPEAKER, LISTENER = 0, 1
# Slices of the listener's observation. The speaker's is the goal's colour, padded with zeros.
VELOCITY, LANDMARKS = slice(0, 2), slice(2, 8)


class Blanked(BaseParallelWrapper):
    """Disables mpe2's channel: the speaker's actions are its messages, so it gets only one."""

    @override
    def action_space(self, agent: str) -> Any:
        return Discrete(1) if agent == "speaker_0" else super().action_space(agent)


class Words(TextInterface):
    action_names = ("stay", "left", "right", "down", "up")

    @override
    def rules(self, agent: int) -> str:
        role = ("know which one, but cannot move", "can move, but do not know which one")[agent]
        return f"The listener must reach one of three landmarks, and stay there. You {role}."

    @override
    def observation(self, agent: int, obs: NDArray[Any]) -> str:
        if agent == SPEAKER:
            return f"The goal is the {COLOURS[obs.argmax()]} landmark."
        names = ("Your velocity", *(f"The way to the {colour} landmark" for colour in COLOURS))
        vectors = zip(names, obs[: LANDMARKS.stop].reshape(-1, 2), strict=True)
        return " ".join(f"{name} is {x:.1f} right and {y:.1f} up." for name, (x, y) in vectors)


def goal(obs: NDArray[np.float32]) -> NDArray[np.int64]:
    """Maps observations, [M, 11], to key codes, [M, 1]. A listener's code is `NULL`."""
    is_listener = obs[:, len(COLOURS) :].any(axis=1)
    return np.where(is_listener, NULL, obs.argmax(axis=1))[:, None]


def make(**config: Any) -> Blanked:
    env = Blanked(simple_speaker_listener_v4.parallel_env(**config))
    return with_language(env, Words(), [KeyField("goal", COLOURS, nullable=True)], goal)
