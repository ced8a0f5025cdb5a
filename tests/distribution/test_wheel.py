import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = {
    "rllib_langcomm": "rllib_langcomm",
    "langcomm_data": "dataset_builder/langcomm_data",
    "langcomm_envs": "envs/langcomm_envs",
    "langcomm_examples": "tuned_examples",
}


def test_wheel_contains_exactly_the_modules_examples_and_datasets(tmp_path):
    # Build from a copy, since a build leaves artifacts and includes those of earlier builds.
    expected = set()
    for package, directory in PACKAGES.items():
        ignore = shutil.ignore_patterns("__pycache__", "*.md")
        package_copy = shutil.copytree(ROOT / directory, tmp_path / directory, ignore=ignore)
        expected |= {
            f"{package}/{path.relative_to(package_copy)}"
            for path in package_copy.rglob("*")
            if path.is_file()
        }
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(command, cwd=tmp_path, check=True)

    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        actual = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert actual == expected
    assert {"langcomm_examples/glc_usar.yaml", "langcomm_data/builtin/usar.parquet"} <= actual
