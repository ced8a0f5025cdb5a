"""A Python experiment that defines its own env and method."""

import json
import sys
from pathlib import Path

import pytest

from helpers.experiments import SMALL_TRIAL_CONFIG, STEPS_PER_ITERATION
from rllib_langcomm import GLC, load_team
from rllib_langcomm.utils.user_scripts import SCRIPT_MODULE

pytestmark = pytest.mark.usefixtures("ray_cluster")

SCRIPT = f"""
from numpy.typing import NDArray
from ray import tune
from langcomm_envs import signal
from rllib_langcomm import NoCommConfig, Settings, TeamAlgorithm

type Options[T] = dict[str, T | NDArray]
type Fraction = float

def make_env(options: Options[int]):
    return signal.parallel_env(**options)

class MySettings(Settings):
    fraction: Fraction = 0.5

class MyConfig(NoCommConfig):
    settings_class = MySettings

class GLC(TeamAlgorithm):  # The name of a built-in method.
    config_class = MyConfig

tune.register_env("script_env", make_env)
config = MyConfig().environment("script_env").update_from_dict({SMALL_TRIAL_CONFIG})
config.training(fraction=0.25, allow_unused_settings=True)
stop = {{"training_iteration": 1}}
"""


def test_script_definitions_reach_workers_and_checkpoint_loads_with_script(rllib, monkeypatch):
    Path("script.py").write_text(SCRIPT)
    training = rllib("train", "file", "script.py", "--json", "--storage-path", "out")
    assert training.status == 0, training.err
    (trial,) = json.loads(training.out)["trials"]
    assert trial["env_steps"] == STEPS_PER_ITERATION

    del sys.modules[SCRIPT_MODULE]  # Simulates a new process.
    # Its main module imports the built-in GLC, which must not be taken for the script's.
    monkeypatch.setattr(sys.modules["__main__"], "GLC", GLC, raising=False)
    evaluation = rllib("evaluate", "out")
    assert evaluation.status == 2
    assert "method, 'GLC', comes from a script. Set LANGCOMM_SCRIPT" in evaluation.err

    monkeypatch.setenv("LANGCOMM_SCRIPT", "script.py")
    metrics = json.loads(rllib("evaluate", "out", "--json").out)
    assert metrics["episode_return_mean"] == trial["episode_return_mean"]
    assert load_team(trial["checkpoint"]).config.get_settings().fraction == 0.25
