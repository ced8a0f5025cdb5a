"""Finds the installed tuned examples."""

from importlib import resources
from pathlib import Path

from langcomm_envs.errors import make_unknown_name_error

_EXAMPLES_DIRECTORY = Path(str(resources.files("langcomm_examples")))


def list_examples() -> dict[str, Path]:
    """Returns the paths by name, such as `glc_usar` or `sweeps/seeds`, top-level examples first."""
    root = _EXAMPLES_DIRECTORY
    paths = sorted(root.glob("*.yaml")) + sorted(root.glob("*/*.yaml"))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}


def find_example(name: str) -> Path:
    examples = list_examples()
    if (path := examples.get(name.removesuffix(".yaml"))) is None:
        raise make_unknown_name_error("example", name, examples)
    return path


def describe_example(path: Path) -> str:
    """Returns the comment on the first line of `path`, or an empty string."""
    first_line = path.read_text(encoding="utf-8").partition("\n")[0]
    return first_line.removeprefix("#").strip() if first_line.startswith("#") else ""
