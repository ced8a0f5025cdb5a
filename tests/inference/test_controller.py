"""`Controller` runs a loaded team on a PettingZoo env that the caller steps."""

import pytest

from helpers.checkpoints import save_random_team
from helpers.shifts_env import SHIFTS, Shifts
from langcomm_envs import InputError, coin_game, signal
from langcomm_envs.signal.spec import SYMBOLS
from rllib_langcomm import Controller


def test_optimal_team_succeeds_and_exposes_messages_and_sentences(signal_teams):
    env = signal.parallel_env()
    controller = Controller(signal_teams[1], env)
    for seed in range(8):
        observations, infos = env.reset(seed=seed)
        controller.reset()
        while env.agents:
            actions = controller.act(observations, infos)
            for agent, obs in observations.items():
                symbol = obs[:4].argmax()
                assert controller.messages()[agent].argmax() == (symbol + 1) % 4
                assert SYMBOLS[symbol] in controller.sentences()[agent]
            observations, _, _, _, infos = env.step(actions)
        assert all(info["success"] for info in infos.values())


def test_terminated_agents_have_no_action_or_message(tmp_path):
    env, agent_counts = Shifts(), []
    controller = Controller(save_random_team(tmp_path, "AEComm", SHIFTS), env)
    observations, _ = env.reset(seed=0)
    while env.agents:
        actions = controller.act(observations)
        assert list(actions) == list(controller.messages()) == env.agents
        agent_counts.append(len(actions))
        observations, *_ = env.step(actions)
    assert agent_counts == [3, 3, 2, 2]


def test_image_observations_are_reshaped_for_the_encoder(tmp_path):
    env = coin_game.parallel_env()
    controller = Controller(
        save_random_team(tmp_path, "NoComm", "coin_game", {}, encoder="conv"), env
    )
    assert list(controller.act(*env.reset(seed=0))) == env.agents


def test_env_with_different_agent_count_is_rejected(signal_teams):
    with pytest.raises(InputError, match="has 3 agents, but the team needs 2"):
        Controller(signal_teams[0], Shifts())
