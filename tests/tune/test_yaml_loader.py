"""Scalar types, encodings and size limits of the YAML loader."""

import pytest

from langcomm_envs import InputError
from rllib_langcomm.tune.yaml_loader import parse_yaml


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e-3", 0.001),
        ("5e5", 500_000),
        ("1.5E+6", 1_500_000),
        ("300_000", 300_000),
        ("010", 10),
        ("2.0", 2.0),
        ("'1e3'", "1e3"),
    ],
)
def test_scalar_is_parsed_with_expected_type(text, expected):
    actual = parse_yaml(f"x: {text}", "file")["x"]
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_parsed(encoding):
    assert parse_yaml("café:\r\n  lr: 1e-3\r\n".encode(encoding), "f") == {"café": {"lr": 0.001}}


def test_key_of_merged_anchor_can_be_overridden():
    text = "a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}"
    assert parse_yaml(text, "file")["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 300_000, "larger than 256 KB"),
        ("[" * 40 + "]" * 40, "nested more than 32"),
        ("- " * 5000, "nested more than 32"),
        ("&a [*a]", "nested more than 32"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25)),
            "more than 100,000 values",
        ),
        ("!!python/name:os.getcwd ''", "could not determine a constructor"),
        ("when: 2024-13-01", "invalid value"),
    ],
    ids=["size", "brackets", "dashes", "cycle", "aliases", "code", "date"],
)
def test_oversized_or_invalid_yaml_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "file")
