"""Parses YAML and JSON with size limits. `1e-3` is a number, and a duplicate key is an error."""

import re
from typing import Any

import yaml

from langcomm_envs.errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000
"""Counted with every alias expanded."""

_SCIENTIFIC_PATTERN = re.compile(r"[-+]?(\d[\d_]*\.?[\d_]*|\.\d+)[eE][-+]?\d+$")
_ZERO_PADDED_PATTERN = re.compile(r"[-+]?0\d+$")
_TAG_PREFIX = "tag:yaml.org,2002:"


class _ExperimentLoader(yaml.SafeLoader):
    def construct_float(self, node: yaml.ScalarNode) -> float:
        number = self.construct_yaml_float(node)
        # Counts are often written as 5e5, and RLlib requires integers.
        is_exact_integer = number.is_integer() and abs(number) < 2**53
        return int(number) if is_exact_integer and _SCIENTIFIC_PATTERN.match(node.value) else number

    def construct_int(self, node: yaml.ScalarNode) -> int:
        # YAML 1.1 would read 010 as 8.
        return (
            int(node.value)
            if _ZERO_PADDED_PATTERN.match(node.value)
            else self.construct_yaml_int(node)
        )


_ExperimentLoader.add_implicit_resolver(
    f"{_TAG_PREFIX}float", _SCIENTIFIC_PATTERN, list("-+.0123456789")
)
_ExperimentLoader.add_implicit_resolver(f"{_TAG_PREFIX}int", _ZERO_PADDED_PATTERN, list("-+0"))
_ExperimentLoader.add_constructor(f"{_TAG_PREFIX}float", _ExperimentLoader.construct_float)
_ExperimentLoader.add_constructor(f"{_TAG_PREFIX}int", _ExperimentLoader.construct_int)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Returns the value of the document `text`. `source` names it in error messages."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{source} is larger than {MAX_BYTES // 1024} KB.")
    try:
        loader = _ExperimentLoader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check_document(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        location = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"Cannot read {source}{location}: {cause}.") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"Cannot read {source}: {error.reason}. Save it as UTF-8 text.") from error
    except RecursionError as error:
        raise InputError(f"{source} is nested more than {MAX_DEPTH} levels deep.") from error
    except (ValueError, LookupError, AttributeError) as error:
        # PyYAML raises these for a value that is invalid for its tag, such as the date 2024-13-01.
        raise InputError(f"Cannot read {source}: invalid value ({error}).") from error


def _check_document(root: yaml.Node) -> None:
    """Checks the limits with aliases expanded, since aliases can multiply a document's size."""
    pending, value_count = [(root, 0)], 1
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise _make_yaml_error(
                f"the document is nested more than {MAX_DEPTH} levels deep", node
            )
        if isinstance(node, yaml.ScalarNode):
            continue
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys([key for key, _ in children])
            children = [value for _, value in children]
        value_count += len(children)
        if value_count > MAX_VALUES:
            raise _make_yaml_error(f"the document expands to more than {MAX_VALUES:,} values", root)
        pending += [(child, depth + 1) for child in children]


def _check_keys(keys: list[yaml.Node]) -> None:
    seen_keys: set[str] = set()
    for key in keys:
        if not isinstance(key, yaml.ScalarNode):
            raise _make_yaml_error("a key must be a scalar", key)
        if key.value in seen_keys:
            raise _make_yaml_error(f"duplicate key {key.value!r}", key)
        seen_keys.add(key.value)


def _make_yaml_error(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
