"""The package's top level lists its API, and each config documents its settings."""

import pydoc
import subprocess
import sys

import pytest

import rllib_langcomm
from rllib_langcomm import METHODS, Settings


def test_every_public_name_is_listed_and_documented():
    assert {"GLCConfig", "Controller", "load_team", "start_ray"} <= set(dir(rllib_langcomm))
    for name in rllib_langcomm.__all__:
        assert getattr(rllib_langcomm, name).__doc__, name


@pytest.mark.parametrize("name", METHODS)
def test_method_is_exported_and_its_help_lists_every_setting(name):
    config_class = getattr(rllib_langcomm, f"{name}Config")
    assert getattr(rllib_langcomm, name).config_class is config_class
    text = pydoc.render_doc(config_class)
    assert all(f"{setting} (default " in text for setting in Settings.model_fields)
    assert f"speaker (default {config_class().speaker!r})" in text


@pytest.mark.parametrize("command", ["rllib", "langcomm"])
def test_command_imports_no_heavy_library_before_it_runs(command):
    script = f"import sys, rllib_langcomm.cli.{command}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"ray", "torch", "numpy", "pydantic"} & set(modules)
