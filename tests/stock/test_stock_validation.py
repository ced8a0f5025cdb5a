"""The stock pipelines reject unsupported configs with an error that names the cause."""

import pytest
import torch
from gymnasium.spaces import Box
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from helpers.errors import raises_input_error
from helpers.shifts_env import SHIFTS
from helpers.stock import (
    SEPARATE_MODULES,
    TEAM_MODULE,
    add_method,
    make_ppo_config,
    team_and_separate_modules,
)
from helpers.teams import make_config
from langcomm_envs import make_game
from rllib_langcomm import GLCConfig
from rllib_langcomm.stock import with_agent_modules, with_team_module
from rllib_langcomm.stock.packed_step import make_step_dtype, unpack_steps


@pytest.mark.parametrize(
    ("method", "settings", "cause"),
    [
        ("InfoPG", {}, "`rounds`"),
        ("GLC", {"differentiable_channel": True}, "`differentiable_channel`"),
        ("SocialInfluence", {}, "`influence: true_actions`"),
        ("LGToM", {"tom_target": "true_beliefs"}, "`tom_target: true_beliefs`"),
        ("IC3Net", {}, "`continuous` speaker"),
        ("Proto", {}, "`prototypes` speaker"),
    ],
)
def test_agent_modules_reject_settings_that_require_team_module(method, settings, cause):
    with raises_input_error(cause, "with_team_module"):
        add_method(make_ppo_config(SEPARATE_MODULES, "signal"), method, **settings)


@team_and_separate_modules
def test_invalid_setting_is_rejected_and_config_is_unchanged(pipeline):
    config = make_ppo_config(pipeline, "signal")
    for method, settings, fragments in [
        ("GCL", {}, ["'GLC'"]),
        ("GLC", {"mesage_size": 8}, ["'message_size'"]),
        ("GLC", {"lr": 0.1}, ["`lr`", "PPOConfig"]),
        ("GLC", {"tom_weight": 1}, ["`tom_weight`", "GLC"]),
    ]:
        with raises_input_error(*fragments):
            add_method(config, method, **settings)
    assert config.env == "signal"
    with raises_input_error("langcomm dataset collect"):
        add_method(make_ppo_config(pipeline, SHIFTS), "GLC")


def test_continuous_actions_are_rejected():
    with raises_input_error("discrete actions"):
        add_method(make_ppo_config(TEAM_MODULE, "helpers.archery_env:Archery", {}), "NoComm")


def test_incompatible_config_is_rejected():
    with raises_input_error("PPOConfig", "GLCConfig"):
        with_team_module(GLCConfig(), "GLC")
    with raises_input_error("with_agent_modules"):
        with_team_module(make_ppo_config(SEPARATE_MODULES), "GLC")
    with raises_input_error("multi_agent"):
        with_agent_modules(make_ppo_config(TEAM_MODULE), "GLC")
    with raises_input_error("already"):
        add_method(add_method(make_ppo_config(TEAM_MODULE), "NoComm"), "NoComm")
    with raises_input_error("add_default_connectors_to_learner_pipeline"):
        add_method(
            make_ppo_config(TEAM_MODULE).learners(add_default_connectors_to_learner_pipeline=False),
            "GLC",
        )


def test_conflicting_module_spec_is_rejected():
    specs = MultiRLModuleSpec(rl_module_specs={"bob": RLModuleSpec()})
    for pipeline, spec in ((TEAM_MODULE, RLModuleSpec()), (SEPARATE_MODULES, specs)):
        with raises_input_error("`rl_module_spec`"):
            add_method(make_ppo_config(pipeline, "signal").rl_module(rl_module_spec=spec), "NoComm")


def test_policies_inconsistent_with_mapping_are_rejected():
    config = make_ppo_config(SEPARATE_MODULES, "signal")
    with raises_input_error("'bobb'", "'bob'"):
        add_method(config, "NoComm", policies=["bobb"])
    with raises_input_error("`share_weights`", "policy_mapping_fn"):
        add_method(config, "NoComm", share_weights=False)
    with raises_input_error("no agent", "idle"):
        add_method(config.multi_agent(policies={"alice", "bob", "idle"}), "GLC", policies=["idle"])
    with raises_input_error("'bob'", "not in `policies`"):
        add_method(config.multi_agent(policies={"alice"}), "NoComm")


def test_connector_that_reshapes_observation_is_rejected():
    spec = add_method(make_ppo_config(TEAM_MODULE, "signal"), "NoComm").rl_module_spec
    spec.observation_space = Box(0, 1, (30,))
    with raises_input_error("env-to-module connector", "(30,)"):
        spec.build()


def test_connector_that_rescales_packed_step_is_rejected():
    step_dtype = make_step_dtype(make_game("signal"))
    with raises_input_error("connector", "`turn`"):
        unpack_steps(torch.zeros(1, 1, step_dtype.itemsize) / 255, step_dtype)


def test_vectorized_pipeline_error_names_the_stock_alternative():
    with raises_input_error("on_episode_end", with_team_module.__name__):
        make_config("NoComm").callbacks(on_episode_end=print).validate()
    with raises_input_error("policies", with_agent_modules.__name__):
        make_config("NoComm").multi_agent(policies={"a", "b"}).validate()
