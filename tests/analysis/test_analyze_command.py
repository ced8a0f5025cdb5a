import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from helpers.protocols import write_tune_results, write_untrained_checkpoint
from rllib_langcomm.analysis.study import analyze
from rllib_langcomm.checkpoints.team_files import WEIGHTS_FILE
from rllib_langcomm.inference.loading import load_team


def test_json_output_has_groups_and_trials_and_reports_unfinished(langcomm, tmp_path):
    for seed in range(2):
        write_untrained_checkpoint(tmp_path / f"trial_{seed}/checkpoint_000000", "GLC", seed=seed)
        write_tune_results(tmp_path / f"trial_{seed}", [(10, 1)], done=seed == 0)
    write_tune_results(tmp_path / "trial_2", [])
    result = langcomm("analyze", tmp_path, "--episodes", 20, "--json")
    summary = json.loads(result.out)
    assert result.status == 0
    assert summary.keys() == {"groups", "differences", "trials"}
    assert [group["label"] for group in summary["groups"]] == ["GLC", "GLC, unfinished"]
    assert summary["groups"][0]["mean"]["cosine"] == summary["trials"][0]["cosine"]
    assert summary["groups"][0]["mean"]["belief_cosine"] is None
    trial_names = [Path(trial["checkpoint"]).parent.name for trial in summary["trials"]]
    assert trial_names == ["trial_0", "trial_1"]
    assert "trial_1/checkpoint_000000 has not finished" in result.err
    assert "trial_2: it has" in result.err
    assert "trial_0" not in result.err


def test_table_has_each_metric_and_control_in_one_row(langcomm, tmp_path):
    checkpoint = write_untrained_checkpoint(tmp_path / "team", "GLC")
    record_path = tmp_path / "record.parquet"
    result = langcomm("analyze", checkpoint, "--episodes", 20, "--record", record_path)
    rows = {cells[0]: cells[1:] for cells in map(str.split, result.out.splitlines()) if cells}
    metrics = analyze(load_team(checkpoint), 20).metrics
    for name, control in (("cosine", "constant"), ("cmi_action", "permuted")):
        expected = [metrics[name], metrics[f"{name}_{control}"]]
        assert list(map(float, rows[name][:2])) == approx(expected, abs=0.006)
    assert "belief_cosine" not in rows
    assert "already exists" in langcomm("analyze", checkpoint, "--record", record_path).err


def truncate_weights(checkpoint):
    (checkpoint / WEIGHTS_FILE).write_bytes((checkpoint / WEIGHTS_FILE).read_bytes()[:200])


def fill_weights_with_nan(checkpoint):
    with np.load(checkpoint / WEIGHTS_FILE) as arrays:
        weights = {name: array * np.nan for name, array in arrays.items()}
    np.savez(checkpoint / WEIGHTS_FILE, **weights)


@pytest.mark.parametrize(
    ("corrupt_checkpoint", "expected_error"),
    [
        (lambda checkpoint: checkpoint.rename(checkpoint.with_name("moved")), "is not a directory"),
        (lambda checkpoint: (checkpoint / "team.json").unlink(), "Has the run saved one yet?"),
        (lambda checkpoint: (checkpoint / "dataset.parquet").write_text("?"), "dataset.parquet"),
        (truncate_weights, "is damaged"),
        (fill_weights_with_nan, "not finite"),
    ],
)
def test_invalid_checkpoint_exits_with_one_line_error(
    langcomm, tmp_path, corrupt_checkpoint, expected_error
):
    checkpoint = write_untrained_checkpoint(tmp_path / "team", "GLC")
    page_path = tmp_path / "report.html"
    corrupt_checkpoint(checkpoint)
    for command in (["analyze", checkpoint, "--json"], ["report", checkpoint, "--out", page_path]):
        result = langcomm(*command)
        assert (result.status, result.out) == (2, "")
        assert expected_error in result.err.splitlines()[-1]
    assert not page_path.exists()
