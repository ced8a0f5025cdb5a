"""An invalid config is rejected by name, before Ray starts."""

import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback

from helpers.datasets import make_dataset
from helpers.errors import raises_input_error
from helpers.shifts_env import SHIFTS
from helpers.teams import make_config
from langcomm_data.players import Row
from rllib_langcomm import GLCConfig
from rllib_langcomm.methods import find_method


@pytest.fixture(autouse=True)
def forbid_ray_startup(monkeypatch):
    def start_ray():
        pytest.fail("The config passed validation and started Ray.")

    monkeypatch.setattr("rllib_langcomm.algorithm.start_ray", start_ray)


class EpisodeEndCallback(RLlibCallback):
    def on_episode_end(self, **kwargs):
        pass


def test_unknown_name_is_rejected_with_nearest_valid_name():
    with raises_input_error("'mesage_size'", "'message_size'"):
        GLCConfig().training(mesage_size=8)
    with raises_input_error("'num_env_runers'", "'num_env_runners'"):
        GLCConfig().update_from_dict({"num_env_runers": 1})
    with raises_input_error("'LGTom'", "'LGToM'"):
        find_method("LGTom")


def test_missing_env_is_rejected():
    with raises_input_error("`env`"):
        GLCConfig().build_algo()


@pytest.mark.parametrize(
    ("method", "settings", "fragments"),
    [
        ("GLC", {"speaker": "binry"}, ["'binry'", "'binary'"]),
        ("GLC", {"listener": "mena"}, ["'mena'", "'mean'"]),
        ("GLC", {"reward_weights": {"rewrd": 1}}, ["'rewrd'", "'reward'"]),
        ("GLC", {"hidden_size": 0}, ["`hidden_size`"]),
        ("GLC", {"gamma": float("nan")}, ["`gamma`"]),
        ("GLC", {"lr": "fast"}, ["`lr`", "'fast'"]),
        ("GLC", {"language_weight": [[5, 1], [9, 0]]}, ["`language_weight`", "from step 0"]),
        ("GLC", {"minibatch_size": 4}, ["`minibatch_size`", "`rollout_fragment_length`"]),
        ("GLC", {"num_learners": 3}, ["`num_envs_per_env_runner`", "3 learners"]),
        ("GLC", {"encoder": "conv"}, ["`encoder: conv`", "images"]),
        ("GLC", {"gate": True}, ["`gate`", "`binary`"]),
        ("GLC", {"rounds": 2}, ["`rounds`"]),
        ("GLC", {"speaker": "none"}, ["`language_weight`", "`speaker: none`"]),
        ("GLC", {"tom_weight": 1}, ["`tom_weight`", "GLC has no such loss"]),
        ("GLC", {"policy_loss": "a2c", "num_epochs": 2}, ["a2c", "`num_epochs: 1`"]),
        ("GLC", {"policy_loss": "reinforce", "lambda": 0.9}, ["reinforce", "`lambda: 1`"]),
        ("IC3Net", {"message_policy_weight": 0}, ["`gate`", "`message_policy_weight`"]),
        ("IC3Net", {"influence_weight": 1}, ["`influence_weight`", "IC3Net has no"]),
        ("VQVIB", {"speaker": "binary"}, ["`complexity_weight`", "`speaker: binary`"]),
        ("InfoPG", {"differentiable_channel": False}, ["`rounds`", "`differentiable_channel`"]),
        ("LangGround", {"message_size": 8, "language_dim": 9}, ["`language_dim` (9)", "8 wide"]),
        ("LGToM", {"tom_weight": 0, "influence_weight": 1}, ["`tom_weight`", "`influence`"]),
        ("LGToM", {"speaker": "continuous"}, ["`speaker: prototypes`"]),
        (
            "LGToM",
            {"message_policy_weight": 0, "influence_weight": 1},
            ["`influence_weight`", "`message_policy_weight`"],
        ),
    ],
    ids=str,
)
def test_invalid_and_conflicting_settings_are_rejected(method, settings, fragments):
    with raises_input_error(*fragments):
        make_config(method, "signal", **settings).build_algo()


@pytest.mark.parametrize(
    ("section", "settings", "name"),
    [
        ("env_runners", {"env_to_module_connector": lambda *a: []}, "env_to_module_connector"),
        ("env_runners", {"module_to_env_connector": lambda *a: []}, "module_to_env_connector"),
        ("env_runners", {"batch_mode": "complete_episodes"}, "batch_mode"),
        ("callbacks", {"on_episode_end": lambda **kwargs: None}, "on_episode_end"),
        ("callbacks", {"callbacks_class": EpisodeEndCallback}, "on_episode_end"),
        ("multi_agent", {"policies": {"a", "b"}}, "policies"),
        ("rl_module", {"model_config": {"use_lstm": True}}, "model_config"),
        ("environment", {"clip_rewards": True}, "clip_rewards"),
        ("training", {"grad_clip_by": "value"}, "grad_clip_by"),
        ("resources", {"num_gpus": 1}, "num_gpus"),
        ("evaluation", {"evaluation_config": {"render_env": True}}, "render_env"),
        ("evaluation", {"evaluation_config": {"callbacks": EpisodeEndCallback}}, "on_episode_end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_rllib_setting_is_rejected(section, settings, name):
    config = getattr(make_config("NoComm", "signal"), section)(**settings)
    with raises_input_error(name):
        config.build_algo()


@pytest.mark.parametrize(
    ("method", "present", "missing"),
    [
        ("GLC", "belief", "message"),
        ("LangGround", "belief", "message"),
        ("LGToM", "message", "belief"),
    ],
)
def test_dataset_without_required_text_column_is_rejected(method, present, missing, tmp_path):
    make_dataset([Row((0,), **{present: "A circle."})], "signal").save(
        path := tmp_path / "half.parquet"
    )
    with raises_input_error(f"`{missing}`", "half.parquet"):
        make_config(method, "signal", dataset=str(path)).build_algo()


@pytest.mark.parametrize(
    ("env", "env_config", "dataset", "fragments"),
    [
        ("usar", {}, "builtin:signal", ["builtin:signal", "not for usar"]),
        ("predator_prey", {"vision": 0}, "builtin:pp_v1", ["vision 1, not 0"]),
        ("predator_prey", {"size": 7}, None, ["no built-in dataset", "langcomm dataset collect"]),
        (SHIFTS, {}, None, ["no built-in dataset", SHIFTS]),
        ("signal", {}, "builtin:signl", ["'builtin:signal'"]),
        ("signal", {}, "nowhere.parquet", ["nowhere.parquet"]),
    ],
)
def test_missing_or_mismatched_dataset_is_rejected(env, env_config, dataset, fragments):
    with raises_input_error(*fragments):
        make_config("GLC", env, env_config, dataset=dataset).build_algo()


def test_numeric_strings_and_floats_are_coerced():
    config = make_config("GLC", "signal", lr="1e-3", train_batch_size=2e3)
    config.validate()
    assert (config.lr, config.total_train_batch_size) == (0.001, 2000)
