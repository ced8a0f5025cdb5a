import csv
import json

from pytest import approx

from rllib_langcomm.cli.commands.train.summary import print_results
from rllib_langcomm.tune.results import ExperimentResult, TrialResult
from rllib_langcomm.tune.summary import write_summary


def make_trial(directory, seed, value=0.0, env_steps=100, error=None, **settings):
    metrics = {} if error else {"success_rate": value, "env_steps": env_steps}
    last_result = {} if error else {"config": {"env": "signal", "seed": seed}}
    return TrialResult(directory / "trial", settings, None, None, error, metrics, last_result)


def write_and_read_summary(directory, trials):
    result = ExperimentResult("name", directory, trials)
    write_summary(result)
    with result.summary_path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_repeated_seeds_count_once_and_other_lengths_have_their_own_row(tmp_path):
    trials = [make_trial(tmp_path, seed, seed / 2, lr=1) for seed in range(3)] * 10
    trials += [make_trial(tmp_path, 3, 0.075, env_steps=10, lr=1)]
    trials += [make_trial(tmp_path, 4, error="Error", lr=lr) for lr in (1, 2)]
    rows = write_and_read_summary(tmp_path, trials)
    assert [(row["lr"], row["seeds"], row["failed"], row["success_rate"]) for row in rows] == [
        ("1", "3", "1", "0.5"),
        ("1", "1", "0", "0.075"),
        ("2", "0", "1", ""),
    ]
    assert float(rows[0]["success_rate_se"]) == approx(0.5 / 3**0.5)


def test_formulas_and_escape_codes_are_text_and_negative_numbers_are_numbers(tmp_path):
    values = ["=1+1", "+A1", "-A1", " @SUM(A1)", "\x1b[2J", -1.5, "a-b"]
    trials = [make_trial(tmp_path, 0, -2.0, **{"=name": value}) for value in values]
    rows = write_and_read_summary(tmp_path, trials)
    expected = ["'=1+1", "'+A1", "'-A1", "' @SUM(A1)", r"\x1b[2J", "-1.5", "a-b"]
    assert [row["'=name"] for row in rows] == expected
    assert {row["success_rate"] for row in rows} == {"-2.0"}


def test_json_has_top_level_means_only_if_all_trials_are_replicates(tmp_path, capsys):
    def get_json(**trials_by_experiment):
        results = [
            ExperimentResult(name, tmp_path / name, trials)
            for name, trials in trials_by_experiment.items()
        ]
        print_results(results, as_json=True)
        return json.loads(capsys.readouterr().out)

    trials = [make_trial(tmp_path, seed, seed, run="GLC") for seed in range(2)]
    assert get_json(a=trials)["success_rate"] == 0.5
    failed = make_trial(tmp_path, 0, error="Error", run="NoComm")
    assert "success_rate" not in get_json(a=[*trials, failed])
    both = get_json(a=trials, b=trials)
    assert "success_rate" not in both
    assert [(row["group"], row["baseline"]) for row in both["differences"]] == [("b", "a")]
