"""Envs in RLlib's forms: a MultiAgentEnv, its class, or a registered name."""

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from ray import tune
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from helpers.checkpoints import save_random_team
from helpers.datasets import MockEmbedder
from helpers.shifts_env import Shifts
from helpers.teams import get_learner_metrics, make_config
from langcomm_data.assemble import assemble
from langcomm_data.players import Row
from langcomm_envs import InputError, make_game, signal
from rllib_langcomm import GLC, Controller, find_checkpoints, load_team


class TurnBasedEnv(MultiAgentEnv):
    """Agent 0 moves, then 1 joins and moves, then 0 again. A move rewards the other agent."""

    observation_space, action_space = Discrete(4), Discrete(3)

    def __init__(self, config):
        self._agent_ids = {1, 0}
        super().__init__()
        self.time_limit = config.get("time_limit", False) and config.worker_index == 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return {0: 0}, {}

    def step(self, actions):
        ((acting_agent, action),) = actions.items()
        assert acting_agent == self.time % 2
        self.time += 1
        is_done = self.time == 3
        truncated = {"__all__": is_done and self.time_limit}
        return (
            {1 - acting_agent: self.time},
            {1 - acting_agent: action},
            {"__all__": is_done},
            truncated,
            {},
        )


@pytest.mark.parametrize("time_limit", [False, True])
def test_turn_based_agents_alternate_and_end_in_the_same_step(time_limit):
    env = make_game(f"{__name__}:TurnBasedEnv", {"time_limit": time_limit})
    assert env.reset().alive.tolist() == [[True, False]]
    first, _, last = steps = [env.step(np.array([[2, 1]])) for _ in range(3)]
    assert [step.rewards.tolist() for step in steps] == [[[0, 2]], [[1, 0]], [[0, 2]]]
    assert first.view.alive.tolist() == [[True, True]]
    assert first.view.obs.tolist() == [[[0, 0, 0, 0], [0, 1, 0, 0]]]
    assert first.view.action_mask.tolist() == [[[True, False, False], [True, True, True]]]
    assert [(step.terminated | step.truncated)[0] for step in steps] == [False, False, True]
    assert (last.truncated[0], *last.final.alive[0]) == (time_limit,) * 3


def test_env_class_trains_and_its_checkpoint_controls_it(build_algorithm, tmp_path):
    algorithm = build_algorithm("NoComm", TurnBasedEnv, {})
    assert algorithm.train()["env_runners"]["episode_len_mean"] == 3
    trained = load_team(algorithm.save_to_path(tmp_path))
    assert trained.description.env == f"{__name__}:TurnBasedEnv"
    controller = Controller(trained, env := TurnBasedEnv({}))
    obs, *_ = env.step(controller.act(env.reset()[0]))
    assert list(controller.act(obs)) == [1]


def test_rllib_pettingzoo_wrapper_preserves_agent_order_and_truncation(ray_cluster):
    tune.register_env("shifts", lambda config: ParallelPettingZooEnv(Shifts(**config)))
    env = make_config("NoComm", "shifts", {}).make_env()
    env.reset()
    assert env.agents == ("early", "punctual", "late")
    truncated = [env.step(np.zeros((1, 3), int)).truncated[0] for _ in range(4)]
    assert truncated == [False, False, False, True]


def test_checkpoint_of_script_defined_env_requires_the_script(tmp_path, monkeypatch):
    save_random_team(
        tmp_path, "NoComm", type("Mine", (TurnBasedEnv,), {"__module__": "__main__"}), {}
    )
    monkeypatch.setattr(
        "rllib_langcomm.training.env_registry._factories", {}
    )  # as in a new process
    with pytest.raises(InputError, match=r"'Mine'.*LANGCOMM_SCRIPT"):
        load_team(tmp_path)
    monkeypatch.setenv("LANGCOMM_SCRIPT", str(script := tmp_path / "mine.py"))
    with pytest.raises(InputError, match=r"mine\.py: No such file"):
        load_team(tmp_path)
    script.write_text(f"from {__name__} import TurnBasedEnv as Mine")
    assert load_team(tmp_path).context.env.agents == ("0", "1")


def test_tuner_trial_receives_registered_env_and_relative_dataset(
    ray_cluster, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tune.register_env("talk", lambda config: signal.parallel_env(**config))
    config = make_config("GLC", "talk", {"max_steps": 5}, dataset="talk.parquet", lookup="nearest")
    env = config.make_env()
    rows = [Row((), f"Agent {i}.", observation=obs) for i, obs in enumerate(env.reset().obs[0])]
    assemble(env, rows, MockEmbedder(), "imported").save("talk.parquet")

    checkpoint_config = tune.CheckpointConfig(checkpoint_at_end=True)
    run = {"storage_path": str(tmp_path), "checkpoint_config": checkpoint_config, "verbose": 0}
    run_config = tune.RunConfig(stop={"training_iteration": 1}, **run)
    (result,) = tune.Tuner(GLC, param_space=config, run_config=run_config).fit()
    assert result.error is None
    assert result.metrics["env_runners"]["episode_len_mean"] == 5
    assert get_learner_metrics(result.metrics)["lookup_hit_rate"] == 1
    (checkpoint,) = find_checkpoints(tmp_path)
    assert load_team(checkpoint).context.dataset.texts("message").sentences[1] == "Agent 1."
