"""`with_language(env, describe=...)`, whose sentence is the env's key."""

import numpy as np

from helpers.describe_env import DESCRIBED_ENV
from helpers.errors import raises_input_error
from helpers.relay_env import Relay
from langcomm_envs import KeyField, make_game, with_language
from langcomm_envs.keys import NULL, get_agent_indices


def test_key_is_the_sentence_of_each_active_agent():
    env = make_game(DESCRIBED_ENV)
    (field,) = env.key_fields
    views = [env.reset(), env.step(np.array([[1, 0]])).view]
    codes = [env.compute_agent_keys(view.obs[0], get_agent_indices(view.alive)) for view in views]
    assert [None if code == NULL else field.values[code] for code in np.ravel(codes)] == [
        "I am the sprinter at [[7.0, 8.0]].",
        "I am the walker at 0.",
        None,
        "I am the walker at 1.",
    ]


def test_describe_must_be_a_function_and_the_only_key():
    with raises_input_error("`describe` must be a function"):
        with_language(Relay(), describe="I am here.")
    with raises_input_error("replaces `key_fields`"):
        with_language(Relay(), key_fields=[KeyField("a", (0,))], keys=np.argmax, describe=str)
