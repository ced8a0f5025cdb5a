"""An external env with a `describe` function, and variants whose function is faulty."""

from helpers.relay_env import Relay
from langcomm_envs import with_language

DESCRIBED_ENV = f"{__name__}:make_described_env"
SENTENCES = {"I am the sprinter at [[7.0, 8.0]].", *(f"I am the walker at {i}." for i in range(3))}


def make_described_env(fault=None):
    def describe(agent, observation):
        value = (observation["observation"] if agent == "walker" else observation).tolist()
        if fault and value == 2:
            return {"none": None, "blank": " "}[fault]
        return f"I am the {agent}\n at {value}."

    return with_language(Relay(), describe=describe)
