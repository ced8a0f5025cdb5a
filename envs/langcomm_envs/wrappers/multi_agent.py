"""Wraps an RLlib MultiAgentEnv as a PettingZoo parallel env, without importing Ray."""

from collections.abc import Callable, Mapping
from typing import Any, override

from gymnasium import Space
from pettingzoo import ParallelEnv

MultiAgentDict = dict[Any, Any]
"""Values keyed by agent id, like RLlib's type of the same name."""
_ALL_AGENTS = "__all__"


def is_multi_agent_env(env_or_class: Any) -> bool:
    return hasattr(env_or_class, "with_agent_groups")


class _EnvContext(dict[str, Any]):
    """A config with the attributes that RLlib's `EnvContext` has in the main process."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False


def make_keyword_factory(creator: Callable[[Any], Any]) -> Callable[..., Any]:
    """Wraps an RLlib env `creator`, which takes one config, to take keyword arguments."""
    return lambda **env_config: creator(_EnvContext(env_config))


def to_parallel_env(env: Any) -> Any:
    """Wraps `env` if it is a MultiAgentEnv, and otherwise returns it unchanged."""
    # RLlib's wrapper never ends an episode in which some agents terminate and others are truncated.
    if type(env).__name__ == "ParallelPettingZooEnv":
        return env.par_env
    return FromMultiAgentEnv(env) if is_multi_agent_env(env) else env


class FromMultiAgentEnv(ParallelEnv):
    """An agent is alive from its first observation, and acts only at steps where it has one."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.possible_agents = list(env.possible_agents or env.agents or env.action_spaces or ())
        # RLlib fills `possible_agents` from the set `_agent_ids`, whose order varies by process.
        if self.possible_agents == list(getattr(env, "_agent_ids", ())):
            self.possible_agents.sort(key=str)
        self.agents: list[Any] = []
        self._acting_agents: set[Any] = set()
        self._done_agents: set[Any] = set()

    @override
    def observation_space(self, agent: Any) -> Space[Any]:
        return self.env.get_observation_space(agent)

    @override
    def action_space(self, agent: Any) -> Space[Any]:
        return self.env.get_action_space(agent)

    @override
    def reset(
        self, seed: int | None = None, options: Any = None
    ) -> tuple[MultiAgentDict, MultiAgentDict]:
        obs, infos = self.env.reset(seed=seed, options=options)
        self.agents, self._acting_agents, self._done_agents = list(obs), set(obs), set()
        return obs, infos

    @override
    def step(self, actions: Mapping[Any, Any]) -> tuple[MultiAgentDict, ...]:
        obs, rewards, terminateds, truncateds, infos = self.env.step(
            {agent: action for agent, action in actions.items() if agent in self._acting_agents}
        )
        agents = [
            agent for agent in dict.fromkeys([*self.agents, *obs]) if agent not in self._done_agents
        ]
        truncations = {
            agent: bool(truncateds.get(agent) or truncateds.get(_ALL_AGENTS)) for agent in agents
        }
        # Many envs also set `terminateds["__all__"]` when they reach their time limit.
        terminations = {
            agent: bool(terminateds.get(agent) or (terminateds.get(_ALL_AGENTS) and not truncated))
            for agent, truncated in truncations.items()
        }
        self._done_agents |= {
            agent for agent in agents if terminations[agent] or truncations[agent]
        }
        self.agents = [agent for agent in agents if agent not in self._done_agents]
        self._acting_agents = set(obs)
        return obs, rewards, terminations, truncations, infos
