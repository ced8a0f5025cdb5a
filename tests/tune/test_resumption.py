"""The state that a generated trial receives from its directory."""

from ray import tune
from ray.tune.search import BasicVariantGenerator

from rllib_langcomm.checkpoints.trial_status import TrialStatus
from rllib_langcomm.tune.resumption import TrialResumer
from rllib_langcomm.tune.run_directory import RunDirectory, make_trial_directory_name


def test_trial_resumes_with_the_settings_that_pbt_gave_it(tmp_path, ray_cluster):
    (directory := tmp_path / "run_001/trial_00000").mkdir(parents=True)
    TrialStatus("started", {"lr": 0.4, "env_config/vision": 2, "sizes": [8]}).write(directory)
    experiment = tune.Experiment(
        "run_001",
        lambda config: None,
        config={"lr": 0.1, "env_config": {"vision": 0, "size": 5}, "sizes": (8,)},
        storage_path=str(tmp_path),
        trial_dirname_creator=make_trial_directory_name,
    )
    search = BasicVariantGenerator()
    search.add_configurations([experiment])
    with TrialResumer(RunDirectory(directory.parent), print).attach(search):
        trial = search.next_trial()
    assert trial.config == {"lr": 0.4, "env_config": {"vision": 2, "size": 5}, "sizes": (8,)}
    assert not trial.is_finished()
