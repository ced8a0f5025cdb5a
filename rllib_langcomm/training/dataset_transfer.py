"""Sends dataset files from Tune's driver to its trials, through Tune's registry.

A trial may run on another node or in another working directory. The content is not put in the
config, because Tune logs the config with every result.
"""

from ray.tune.registry import register_input, registry_contains_input, registry_get_input


def publish_dataset(source: str, content: bytes | None) -> None:
    """Gives trials `content` for their `dataset` setting `source`; None leaves it to them."""
    register_input(_make_key(source), lambda: content)


def fetch_dataset(source: str) -> bytes | None:
    key = _make_key(source)
    return registry_get_input(key)() if registry_contains_input(key) else None


def _make_key(source: str) -> str:
    # Registry keys must be ASCII.
    return f"langcomm_dataset {source!a}"
