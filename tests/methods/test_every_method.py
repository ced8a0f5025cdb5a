"""End-to-end tests of every registered method, on every env and in its published variants."""

import math

import pytest

from helpers.describe_env import DESCRIBED_ENV
from helpers.shifts_env import SHIFTS, make_shifts_dataset
from helpers.teams import assert_close, every_method, get_learner_metrics, get_team
from langcomm_envs import ENVS
from rllib_langcomm import evaluate, load_team

TOKEN_SPEAKER = {"speaker": "prototypes", "vocabulary_size": 10}
UNGROUNDED = {"language_weight": 0.0, "tom_target": "true_beliefs"}
GROUNDED = {"language_weight": 1.0, "tom_target": "language"}
PREDICTED_INFLUENCE = {"tom_weight": 1.0, "influence_weight": 0.1, "influence": "predicted_beliefs"}
METHODS_WITH_LOOKUP = {"GLC", "LGToM", "LangGround"}
TASK_LOSSES = {"policy", "vf", "entropy"}


def assert_trains_saves_and_evaluates(algorithm, checkpoint_directory):
    team = get_team(algorithm)
    initial_weights = {name: weights.clone() for name, weights in team.state_dict().items()}
    metrics = get_learner_metrics(algorithm.train())
    assert all(math.isfinite(value) for name, value in metrics.items() if name.endswith("_loss"))
    zero_gradient_names = [
        name
        for name, parameter in team.named_parameters()
        if parameter.grad is None or not parameter.grad.any()
    ]
    unchanged_names = [
        name for name, weights in team.state_dict().items() if weights.equal(initial_weights[name])
    ]
    assert zero_gradient_names == unchanged_names == []

    saved_weights = {name: weights.clone() for name, weights in team.state_dict().items()}
    algorithm.save_to_path(checkpoint_directory)
    trained = load_team(checkpoint_directory)
    assert trained.description.env_steps == 20
    evaluations = [
        evaluate(candidate, trained.config.make_env, 3) for candidate in (team, trained.team)
    ]
    assert evaluations[0] == evaluations[1]
    assert evaluations[0]["episodes"] == 3 and 1 <= evaluations[0]["episode_len_mean"] <= 4

    team.load_state_dict(initial_weights)
    algorithm.restore_from_path(checkpoint_directory)
    assert_close(team.state_dict(), saved_weights)
    return metrics


def get_loss_names(metrics):
    return {name.removesuffix("_loss") for name in metrics if name.endswith("_loss")} - {"total"}


@every_method
@pytest.mark.parametrize("env", ENVS)
def test_method_trains_on_builtin_env(method, env, build_algorithm, tmp_path):
    assert_trains_saves_and_evaluates(build_algorithm(method, env), tmp_path / "team")


@every_method
def test_method_trains_on_external_env(method, build_algorithm, tmp_path):
    make_shifts_dataset().save(path := tmp_path / "shifts.parquet")
    algorithm = build_algorithm(method, SHIFTS, dataset=path, lookup="nearest")
    metrics = assert_trains_saves_and_evaluates(algorithm, tmp_path / "team")
    expected_hit_rate = 1 if method in METHODS_WITH_LOOKUP else None
    assert metrics.get("lookup_hit_rate") == expected_hit_rate


@pytest.mark.parametrize("method", ["GLC", "LGToM"])
def test_method_trains_on_describe(method, build_algorithm, langcomm, monkeypatch, tmp_path):
    monkeypatch.setattr("langcomm_data.annotation.situations.NUM_ENV_STEPS", 64)
    path = tmp_path / "descriptions.parquet"
    options = {"env": DESCRIBED_ENV, "out": path, "embedder": "openai:mock"}
    assert langcomm("dataset", "annotate", **options).status == 0
    algorithm = build_algorithm(method, DESCRIBED_ENV, {}, dataset=path)
    assert assert_trains_saves_and_evaluates(algorithm, tmp_path / "team")["lookup_hit_rate"] == 1


@pytest.mark.parametrize(
    ("method", "env", "settings"),
    [
        ("LGToM", "coin_game", {"encoder": "conv"}),
        ("LGToM", "coin_game", {"encoder": "mlp"}),
        ("LGToM", "signal", {"differentiable_channel": True}),
        ("AEComm", "signal", TOKEN_SPEAKER),
        ("IC3Net", "signal", {"gate": False, "message_policy_weight": 0}),
        ("Proto", "signal", {"differentiable_channel": False, "message_policy_weight": 1}),
        ("GLC", "signal", {"policy_loss": "a2c", "optimizer_name": "adam"}),
        ("GLC", "signal", {"policy_loss": "a2c", "optimizer_name": "rmsprop"}),
        (
            "IC3Net",
            "signal",
            {"policy_loss": "reinforce", "lambda": 1, "optimizer_name": "rmsprop"},
        ),
        ("GLC", "signal", {"speaker": "continuous", "reconstruction_weight": 0}),
    ],
    ids=str,
)
def test_published_variant_trains(method, env, settings, build_algorithm, tmp_path):
    assert_trains_saves_and_evaluates(build_algorithm(method, env, **settings), tmp_path / "team")


@pytest.mark.parametrize(
    ("settings", "expected_losses"),
    [
        (UNGROUNDED | {"tom_weight": 0, "influence_weight": 0}, set()),
        (UNGROUNDED | PREDICTED_INFLUENCE | {"tom_weight": 0, "influence": "true_beliefs"}, set()),
        (UNGROUNDED | {"tom_weight": 1, "influence_weight": 0}, {"tom"}),
        (GROUNDED | {"tom_weight": 1, "influence_weight": 0}, {"tom", "language"}),
        (UNGROUNDED | PREDICTED_INFLUENCE, {"tom"}),
        (GROUNDED | PREDICTED_INFLUENCE, {"tom", "language"}),
    ],
    ids=["Baseline", "Intrinsic", "ToM", "Ground_ToM", "Intrinsic+ToM", "Intrinsic+Ground_ToM"],
)
def test_lg_tom_table_3_condition_trains_with_expected_losses(
    settings, expected_losses, build_algorithm, tmp_path
):
    algorithm = build_algorithm("LGToM", "signal", message_entropy_coeff=0, **settings)
    metrics = assert_trains_saves_and_evaluates(algorithm, tmp_path / "team")
    assert get_loss_names(metrics) == TASK_LOSSES | {"message_policy"} | expected_losses
    assert ("influence_reward" in metrics) == (settings["influence_weight"] > 0)
    assert (tmp_path / "team/dataset.parquet").exists() == ("language" in expected_losses)


def test_total_loss_matches_glc_equation_5_with_scheduled_weights(build_algorithm):
    weights = {"language": 0.5, "rehearsal": 0.15, "contrastive": 0.25, "vf": 2.0, "entropy": 0.125}
    algorithm = build_algorithm(
        "GLC",
        "signal",
        language_weight=0.5,
        contrastive_weight=0.25,
        vf_loss_coeff=2.0,
        entropy_coeff=0.125,
        reconstruction_weight=[[0, 0.0], [40, 1.0]],
    )
    for reconstruction_weight in (0.5, 1.0, 1.0):
        metrics = get_learner_metrics(algorithm.train())
        weights["reconstruction"] = reconstruction_weight
        assert {name: metrics[f"{name}_weight"] for name in weights} == weights
        weighted_sum = sum(weight * metrics[f"{name}_loss"] for name, weight in weights.items())
        assert metrics["total_loss"] == pytest.approx(
            metrics["policy_loss"] + weighted_sum, rel=1e-5
        )
