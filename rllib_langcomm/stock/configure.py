"""Adds a method to a user's `PPOConfig`, as one team module or as per-agent modules."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any

import torch
from gymnasium import Space
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from langcomm_envs.errors import InputError, check_names
from rllib_langcomm import columns as col
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.networks.speakers import Speaker
from rllib_langcomm.stock.envs import LANGCOMM_KEY, MessagingEnv, TeamEnv
from rllib_langcomm.stock.learner import StockMixin
from rllib_langcomm.stock.method import Method, build_method_config
from rllib_langcomm.stock.modules import AgentModule, WholeTeamModule
from rllib_langcomm.stock.records import agent_record, team_record
from rllib_langcomm.training.catalog import TeamCatalog
from rllib_langcomm.utils.ray_internals import get_custom_module_spec

_REQUIRED_PPO_FLAGS = (
    "enable_rl_module_and_learner",
    "enable_env_runner_and_connector_v2",
    "add_default_connectors_to_learner_pipeline",
)


def with_team_module(config: PPOConfig, method: str, **settings: Any) -> PPOConfig:
    """Configures PPO to train `method` as one RLModule that controls every agent.

    Args:
        config: A single-agent config whose env is set. It is modified in place.
        method: The name of a method, such as "GLC".
        **settings: Fields of the method's `Settings` that `PPOConfig` does not have.

    Returns:
        `config`.

    Raises:
        InputError: If `config`, `method` or a setting is invalid. `config` is then unchanged.
    """
    _check_ppo_config(config)
    if config.is_multi_agent:
        raise InputError("A team module is one policy. For `policies`, use `with_agent_modules`.")
    if get_custom_module_spec(config) is not None:
        raise InputError("The team module would replace your `rl_module_spec`. Leave it unset.")
    method_config = build_method_config(method, config, settings)
    validated_method = Method.from_config(method_config, team_record, config)
    env_config = {LANGCOMM_KEY: {"method": method_config}}
    observation_space = TeamEnv(config.env_config | env_config).observation_space
    catalog = method_config.build_catalog()
    spec = _build_module_spec(WholeTeamModule, config, catalog, observation_space)
    return _apply_method(config, validated_method, TeamEnv, env_config, spec)


def with_agent_modules(
    config: PPOConfig, method: str, policies: Collection[str] | None = None, **settings: Any
) -> PPOConfig:
    """Configures multi-agent PPO to train each of `policies` as an agent network of `method`.

    Args:
        config: A config whose env and `multi_agent` options are set. It is modified in place.
        method: The name of a method, such as "LGToM".
        policies: The ids of the policies that use `method`; by default, all. PPO trains the others
            with its own loss, and their agents neither send nor receive messages.
        **settings: Fields of the method's `Settings` that `PPOConfig` does not have.

    Returns:
        `config`.

    Raises:
        InputError: If an argument is invalid, or if the method requires a team module. `config` is
            then unchanged.
    """
    _check_ppo_config(config)
    if not config.is_multi_agent:
        raise InputError("Call `multi_agent(policies=..., policy_mapping_fn=...)` first.")
    policies = set(config.policies if policies is None else policies)
    check_names("policy", policies, config.policies)
    method_config = _build_agent_config(method, config, settings)
    validated_method = Method.from_config(method_config, agent_record, config)
    catalog = method_config.build_catalog()
    with torch.random.fork_rng(devices=[]):
        speaker = catalog.build_team().agents[0].speaker
    _check_decentralized(catalog, speaker)
    agent_ids = _get_communicating_agents(config, catalog.context.env.agents, policies)
    env_config = {
        LANGCOMM_KEY: {
            "method": method_config,
            "talkers": agent_ids,
            "message_width": speaker.width,
        }
    }
    env = MessagingEnv(config.env_config | env_config)
    observation_space = env.observation_spaces[agent_ids[0]]
    specs = _copy_user_specs(config, policies)
    specs.add_modules(
        {
            policy_id: _build_module_spec(AgentModule, config, catalog, observation_space)
            for policy_id in policies
        }
    )
    return _apply_method(config, validated_method, MessagingEnv, env_config, specs)


def _check_ppo_config(config: PPOConfig) -> None:
    if not isinstance(config, PPOConfig):
        raise InputError(f"`config` must be a PPOConfig, got {type(config).__name__}.")
    if config.env in (TeamEnv, MessagingEnv):
        raise InputError("`config` already has a method.")
    if disabled_flags := [name for name in _REQUIRED_PPO_FLAGS if not getattr(config, name)]:
        raise InputError(f"A stock pipeline requires `{disabled_flags[0]}`=True, got False.")


def _build_agent_config(method: str, config: PPOConfig, settings: Mapping[str, Any]) -> TeamConfig:
    """Returns a config for one network that serves any agent and receives detached messages."""
    if "share_weights" in settings:
        raise InputError(
            "`share_weights` does not apply: `policy_mapping_fn` sets which agents share weights."
        )
    method_config = build_method_config(method, config, settings)
    if method_config.get_settings().rounds:
        raise _make_team_module_error("`rounds` exchanges messages within a step")
    if settings.get("differentiable_channel"):
        raise _make_team_module_error(
            "`differentiable_channel` backpropagates from listener to speaker"
        )
    if method_config.speaker != "none":
        method_config.training(differentiable_channel=False)
    return method_config.training(share_weights=True)


def _check_decentralized(catalog: TeamCatalog, speaker: Speaker) -> None:
    settings = catalog.context.settings
    if settings.influence_weight and settings.influence != "predicted_beliefs":
        raise _make_team_module_error(
            f"`influence: {settings.influence}` reruns the teammates' networks"
        )
    if settings.is_on("tom_weight") and settings.tom_target != "language":
        raise _make_team_module_error(
            f"`tom_target: {settings.tom_target}` reads the teammates' hidden states"
        )
    input_columns = {name for term in catalog.terms for name in term.reads}
    input_columns |= {name for head in catalog.heads for name in head.reads}
    token_columns = input_columns & {col.CHOICE_LOGP, col.TOKEN_TARGETS}
    has_token_loss = col.TOKENS in speaker.writes and token_columns
    if speaker.width and not (col.CODES in input_columns or has_token_loss):
        raise _make_team_module_error(
            f"This `{settings.speaker}` speaker is trained only by its listeners' loss"
        )


def _make_team_module_error(cause: str) -> InputError:
    return InputError(f"{cause}, which per-agent modules do not support. Use `with_team_module`.")


def _get_communicating_agents(
    config: PPOConfig, agent_ids: Collection[str], policies: set[str]
) -> list[str]:
    """Returns the agents that `policy_mapping_fn` maps to one of `policies`."""
    # RLlib also passes an empty episode when it infers each module's spaces.
    policy_by_agent = {
        agent_id: config.policy_mapping_fn(agent_id, MultiAgentEpisode()) for agent_id in agent_ids
    }
    if unmapped := [item for item in policy_by_agent.items() if item[1] not in config.policies]:
        agent_id, policy_id = unmapped[0]
        raise InputError(
            f"`policy_mapping_fn` maps agent {agent_id!r} to {policy_id!r}, "
            "which is not in `policies`."
        )
    communicating_agents = [
        agent_id for agent_id, policy_id in policy_by_agent.items() if policy_id in policies
    ]
    if not communicating_agents:
        raise InputError(f"`policy_mapping_fn` maps no agent to any of {sorted(policies)}.")
    return communicating_agents


def _copy_user_specs(config: PPOConfig, policies: set[str]) -> MultiRLModuleSpec:
    """Returns a copy of the user's module specs for the policies that are not in `policies`."""
    user_spec = deepcopy(get_custom_module_spec(config)) or RLModuleSpec()
    specs, default_spec = MultiRLModuleSpec(rl_module_specs={}), user_spec
    if isinstance(user_spec, MultiRLModuleSpec):
        specs, default_spec = user_spec, RLModuleSpec()
    if conflicting_ids := policies & specs.rl_module_specs.keys():
        raise InputError(
            f"An agent module would replace your `rl_module_spec` for {min(conflicting_ids)!r}."
        )
    unspecified_ids = set(config.policies) - policies - specs.rl_module_specs.keys()
    specs.add_modules({policy_id: deepcopy(default_spec) for policy_id in unspecified_ids})
    return specs


def _build_module_spec(
    module_class: type, config: PPOConfig, catalog: TeamCatalog, observation_space: Space[Any]
) -> RLModuleSpec:
    fragment_length = catalog.context.settings.rollout_fragment_length
    model_config = {
        "shape": catalog.shape,
        "heads": catalog.heads,
        "observation": observation_space,
        "max_seq_len": config.model_config.get("max_seq_len", fragment_length),
    }
    return RLModuleSpec(module_class=module_class, model_config=model_config)


def _apply_method(
    config: PPOConfig,
    method: Method,
    env_class: type,
    env_config: Mapping[str, Any],
    module_spec: RLModuleSpec | MultiRLModuleSpec,
) -> PPOConfig:
    learner_class = type("StockLearner", (StockMixin, config.learner_class), {})
    config.environment(env_class, env_config=env_config).rl_module(rl_module_spec=module_spec)
    return config.learners(learner_class=learner_class, learner_config_dict={LANGCOMM_KEY: method})
