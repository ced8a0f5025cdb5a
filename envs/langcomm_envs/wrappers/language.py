"""Attaches language to an external env: a text interface, and a key function or `describe`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from langcomm_envs.errors import InputError
from langcomm_envs.keys import NULL, KeyField, Vocabulary
from langcomm_envs.text import TextInterface
from langcomm_envs.wrappers.agent_spaces import AgentSpaces

KeyFunction = Callable[[NDArray[np.float32]], NDArray[np.integer[Any]]]
DescribeFunction = Callable[[Any, Any], str]
LANGUAGE_ATTRIBUTE = "langcomm_language"

_vocabularies: defaultdict[str, Vocabulary] = defaultdict(Vocabulary)
"""By env name, so that all vector envs of one name agree on the codes."""


@dataclass(frozen=True)
class LanguageSpec:
    text: TextInterface | None = None
    key_fields: tuple[KeyField, ...] = ()
    key_function: KeyFunction | None = None
    describe: DescribeFunction | None = None


def with_language[EnvT](
    env: EnvT,
    text: TextInterface | None = None,
    key_fields: Sequence[KeyField] = (),
    keys: KeyFunction | None = None,
    *,
    describe: DescribeFunction | None = None,
) -> EnvT:
    """Attaches language to an external env.

    `text` and `keys` receive the same observations as the networks: flattened, and zero-padded to
    D, the largest observation size of any agent.

    Args:
        env: A PettingZoo parallel env or an RLlib MultiAgentEnv.
        text: Describes the env to LLM and human players. It requires discrete actions.
        key_fields: The K columns of the key by which observations are looked up in a dataset.
        keys: Maps observations [M, D] to the codes of `key_fields`, [M, K].
        describe: Maps the env's own agent id and observation, without an `action_mask` entry, to
            a sentence. The sentence is then the key, in place of `key_fields` and `keys`.

    Returns:
        `env`, modified in place.
    """
    if bool(key_fields) != (keys is not None):
        raise InputError("`with_language` requires both `key_fields` and `keys`, or neither.")
    if describe is not None and (key_fields or not callable(describe)):
        raise InputError("`describe` must be a function, and replaces `key_fields` and `keys`.")
    vars(env)[LANGUAGE_ATTRIBUTE] = LanguageSpec(text, tuple(key_fields), keys, describe)
    return env


class SentenceKey:
    """The key of an env with `describe`: one field, whose value is the sentence."""

    def __init__(
        self, env_name: str, describe: DescribeFunction, agents: Sequence[AgentSpaces]
    ) -> None:
        self._env_name, self._describe, self._agents = env_name, describe, agents
        self._vocabulary = _vocabularies[env_name]
        self.field = KeyField("description", self._vocabulary)

    def compute_codes(
        self, obs: NDArray[Any], agent_indices: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Returns [M, 1]. `describe` is called once for each distinct agent and observation."""
        codes, cache = np.full((len(obs), 1), NULL), {}
        for row in np.flatnonzero(agent_indices != NULL).tolist():
            cache_key = (agent_index := agent_indices[row]), obs[row].tobytes()
            if cache_key not in cache:
                cache[cache_key] = self._compute_code(self._agents[agent_index], obs[row])
            codes[row] = cache[cache_key]
        return codes

    def _compute_code(self, agent: AgentSpaces, flat_obs: NDArray[Any]) -> int:
        try:
            obs = spaces.unflatten(
                agent.observation_space, flat_obs[: agent.observation_dim].copy()
            )
        except ValueError:
            return NULL  # an agent with no observation at this step has no valid one-hot
        try:
            sentence = self._describe(agent.agent_id, obs)
        except Exception as error:
            raise self._make_error(agent, obs, f"raised {type(error).__name__}: {error}") from error
        if not isinstance(sentence, str) or not sentence.strip():
            raise self._make_error(agent, obs, f"returned {sentence!r:.60}, expected a sentence")
        return self._vocabulary.encode(" ".join(sentence.split()))

    def _make_error(self, agent: AgentSpaces, obs: Any, cause: str) -> InputError:
        observation = " ".join(repr(obs).split())
        return InputError(
            f"`describe` of {self._env_name} {cause}, "
            f"for agent {agent.agent_id!r} and observation {observation:.200}."
        )
