"""The `rllib` commands that return without starting Ray."""

import subprocess
import sys

from rllib_langcomm.tune.examples import find_example


def test_examples_are_listed_and_printed(rllib):
    descriptions = dict(
        line.split(maxsplit=1) for line in rllib("example", "list").out.splitlines()
    )
    assert descriptions["sweeps/seeds"].startswith("GLC beside")
    assert rllib("example", "get", "glc_usar").out == find_example("glc_usar").read_text()


def test_help_and_missing_file_import_neither_ray_nor_torch():
    script = """
import contextlib, sys
from rllib_langcomm.cli.rllib import main
for args in (["--help"], ["train", "file", "none.yaml"], ["evaluate", "none"]):
    with contextlib.suppress(SystemExit):
        main(args)
print(sys.modules.keys() & {"ray", "torch", "pandas"})
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout.endswith("set()\n")
    assert "Cannot read none.yaml" in process.stderr


def test_help_imports_no_heavy_library():
    script = """
import contextlib, sys
from rllib_langcomm.cli.rllib import main
with contextlib.suppress(SystemExit):
    main(["--help"])
print(sys.modules.keys() & {"ray", "torch", "numpy", "pydantic"})
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout.endswith("set()\n")
