import pytest

from langcomm_envs import make_game
from rllib_langcomm.analysis.controls import tabulate_with_controls
from rllib_langcomm.analysis.definitions import get_definition, list_metric_names
from rllib_langcomm.analysis.findings import state_findings

NAMES = list_metric_names(make_game("signal", {}, 1, 0))


def make_metrics(muted=0, shuffled=0, roundtrip=0, **overrides):
    """The intact return is 0, and the 95% margin of a change in it is 0.98."""
    metrics = dict.fromkeys(NAMES) | {"episode_return_mean": 0}
    for name, value in {"muted": muted, "shuffled": shuffled, "roundtrip": roundtrip}.items():
        metrics[f"{name}_episode_return_mean"] = value
        metrics[f"{name}_episode_return_mean_change_stderr"] = 0.5
    metrics |= {"episodes": 100, "facts_coverage": 0.9, "facts_coverage_count": 1000}
    metrics |= {"facts_precision": 0.8, "facts_precision_stderr": 0.01, "translation_coverage": 0.6}
    return metrics | overrides


@pytest.mark.parametrize(
    ("muted", "shuffled", "expected"),
    [
        (-1, -1, "Messages help"),
        (-0.9, -0.9, "Messages do not measurably help"),
        (-1, -0.9, "The team needs messages, but their content does not measurably help"),
        (0, -1, "The team reads messages, but does not measurably gain from them"),
        (1, -1, "The team does better without messages"),
    ],
)
def test_benefit_is_claimed_only_beyond_sampling_noise(muted, shuffled, expected):
    assert state_findings(make_metrics(muted, shuffled))[0].partition(":")[0] == expected


def test_hidden_information_is_claimed_only_beyond_sampling_noise():
    assert "hide nothing" in state_findings(make_metrics(roundtrip=-0.9))[2]
    assert "hide something" in state_findings(make_metrics(roundtrip=-1))[2]


def test_truth_line_gives_precision_margin_and_coverage():
    assert state_findings(make_metrics())[1] == (
        "The translation is true 80.0% ± 2.0% of the time. Of 1,000 messages, 60.0% are shown with "
        "a sentence, 30.0% with facts only, and 10.0% have no reliable meaning."
    )


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"episodes": 29, "muted": -9, "shuffled": -9}, "Too few episodes (29"),
        ({"facts_coverage": None, "facts_coverage_count": 3}, "Too few messages (3)"),
        ({"facts_coverage": 0, "facts_precision": None}, "too few to score"),
        ({"facts_coverage_count": 0}, "sends no message"),
        ({"muted": None}, "no channel"),
    ],
)
def test_findings_state_when_samples_are_missing(overrides, expected):
    text = " ".join(state_findings(make_metrics(**overrides)))
    assert expected in text
    assert "Messages help" not in text


def test_tables_show_every_metric_once_with_count_and_definition():
    tables = tabulate_with_controls(dict.fromkeys(NAMES, 77), str)
    rows = [row for table in tables for row in table.rows[1:]]
    value_names = [name for row in rows for name in row[1:-2]]
    assert sorted(value_names) == sorted(n for n in NAMES if not n.endswith(("_count", "_stderr")))
    for name, *_, count, definition in rows:
        assert definition == get_definition(name)
        assert "env's own metric" not in definition
        assert count == "77" or f"{name}_count" not in NAMES


def test_successful_team_is_judged_on_episode_length_and_not_on_shaped_return():
    metrics = make_metrics(muted=1, shuffled=1, success_rate=1, episode_len_mean=10)
    for name, length in {"muted": 11, "shuffled": 11, "roundtrip": 10.05}.items():
        metrics |= {f"{name}_success_rate": 1, f"{name}_success_rate_change_stderr": 0}
        metrics[f"{name}_episode_len_mean"] = length
        metrics[f"{name}_episode_len_mean_change_stderr"] = 0.01
    benefit, _, hidden, _ = state_findings(metrics)
    assert benefit.startswith("Messages help: the episode length of 10 changes by +1 ")
    assert hidden.startswith("The bits hide nothing")
