import pytest

from helpers.checkpoints import save_random_team
from helpers.protocols import write_tune_results
from rllib_langcomm.analysis.history import TrialHistory
from rllib_langcomm.checkpoints.trial_status import TrialStatus


def test_history_drops_incomplete_line_and_results_superseded_by_resume(tmp_path):
    write_tune_results(tmp_path, [(10, 1), (20, 2), (30, 3), (20, 4), (30, 5)], done=False)
    with (tmp_path / "result.json").open("a") as file:
        file.write('{"num_env_steps_sampled_lifetime": 4')
    history = TrialHistory.from_checkpoint(tmp_path / "checkpoint_000000")
    assert history.curve["episode_return_mean"].to_dict() == {10: 1, 20: 4, 30: 5}
    assert history.unfinished


def test_history_falls_back_to_csv(tmp_path):
    lines = [
        "done,num_env_steps_sampled_lifetime,env_runners/success_rate",
        "False,5,0",
        "True,9,1",
    ]
    (tmp_path / "progress.csv").write_text("\n".join(lines))
    history = TrialHistory.from_checkpoint(tmp_path / "checkpoint_000000")
    assert history.curve["success_rate"].to_dict() == {5: 0, 9: 1}
    assert not history.unfinished


@pytest.mark.parametrize(
    ("state", "unfinished"),
    [("started", True), ("failed", True), ("reached_stop", False), ("stopped_by_scheduler", False)],
)
def test_status_file_takes_precedence_over_results(tmp_path, state, unfinished):
    write_tune_results(tmp_path, [(10, 1)], done=unfinished)
    TrialStatus(state).write(tmp_path)
    assert TrialHistory.from_checkpoint(tmp_path / "checkpoint_000000").unfinished == unfinished


def test_trial_without_status_that_a_scheduler_stopped_is_finished_once_its_run_is(tmp_path):
    (trial := tmp_path / "trial").mkdir()
    write_tune_results(trial, [(10, 1)], done=False)
    assert TrialHistory.from_checkpoint(trial / "checkpoint_000000").unfinished
    (tmp_path / "summary.csv").touch()
    assert not TrialHistory.from_checkpoint(trial / "checkpoint_000000").unfinished


@pytest.mark.parametrize("unsaved_steps", [0, 10])
def test_failed_trial_without_status_is_finished_only_with_its_final_checkpoint(
    tmp_path, unsaved_steps
):
    trained = save_random_team(tmp_path / "checkpoint_000000", "NoComm")
    trial = trained.path.parent
    write_tune_results(trial, [(trained.description.env_steps + unsaved_steps, 1)], done=True)
    (trial / "error.txt").touch()
    assert TrialHistory.from_checkpoint(trained.path).unfinished == bool(unsaved_steps)
