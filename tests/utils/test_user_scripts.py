"""Running users' scripts and modules, and pickling their definitions."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.checkpoints import save_random_team
from langcomm_envs.errors import InputError
from rllib_langcomm.utils.user_scripts import SCRIPT_MODULE, run_script

SCRIPT = """
import sys
from ray import cloudpickle
import rllib_langcomm.utils.user_scripts

type Fraction = float
sys.stdout.buffer.write(cloudpickle.dumps(Fraction))
"""


def test_type_alias_in_main_script_is_pickled_by_value():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True)
    alias = pickle.loads(process.stdout)
    assert (alias.__name__, alias.__value__) == ("Fraction", float)


def test_script_parses_no_arguments_of_this_process(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["rllib", "train", "--seed", "7"])
    monkeypatch.setitem(sys.modules, SCRIPT_MODULE, None)
    source = "import argparse\nparser = argparse.ArgumentParser()\n{}\nargs = parser.parse_args()"
    (script := tmp_path / "e.py").write_text(source.format("parser.add_argument('--seed')"))
    assert run_script(script)["args"].seed is None
    assert sys.argv[-1] == "7"

    script.write_text(source.format("parser.add_argument('required')"))
    with pytest.raises(InputError, match="line 4: SystemExit"):
        run_script(script)


def test_langcomm_imports_a_method_from_the_working_directory(langcomm, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["langcomm", "analyze"])
    Path("local_method.py").write_text(
        "import argparse\nargparse.ArgumentParser().parse_args()\nfrom rllib_langcomm import NoComm"
    )
    metadata_file = save_random_team(Path("team"), "NoComm").path / "team.json"
    metadata = json.loads(metadata_file.read_text()) | {"method": "local_method:NoComm"}
    metadata_file.write_text(json.dumps(metadata))
    result = langcomm("analyze", "team", "--json", "--episodes", 10)
    assert result.status == 0, result.err
    assert sys.modules.pop("local_method")
