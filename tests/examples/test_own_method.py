import runpy
from pathlib import Path

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "own_method.py"


def test_example_trains_with_custom_loss_and_setting(ray_cluster):
    result = runpy.run_path(str(EXAMPLE_PATH))["main"]()
    learner_metrics = result["learners"]["default_policy"]
    assert learner_metrics["balance_weight"] == 1.0
    assert learner_metrics["balance_loss"] < 0.1
    assert result["env_runners"]["success_rate"] > 0.9
