"""Formats the steps of a mixed-team rollout for the terminal."""

import numpy as np

from langcomm_envs.array_env import ArrayEnv
from langcomm_envs.rendering import render_text
from rllib_langcomm.inference.message_format import format_message
from rllib_langcomm.inference.mixed_rollout import MixedTeamRollout

WRONG_MARK = "[wrong]"


def step_and_format(rollout: MixedTeamRollout, episode_index: int) -> str:
    """Steps a rollout of one env. Returns the prior board, and each agent's action and message."""
    env = rollout.collector.env
    lines = [f"Episode {episode_index + 1}, round {rollout.timestep + 1}"]
    if isinstance(env, ArrayEnv):
        lines.append(render_text(env.get_board(0)))
    obs = rollout.collector.view.obs[0]
    text_agent_indices = {text_agent.agent_index for text_agent in rollout.text_agents}
    for agent_index, action in rollout.step()[0].items():
        label = env.agents[agent_index] + " (teammate)" * (agent_index in text_agent_indices)
        line = f"{label}: {env.format_action(action)}"
        if sentence := rollout.last_sentences[0].get(agent_index):
            line += f', saying "{sentence}"'
        elif rollout.translator and (translation := rollout.last_translations[0].get(agent_index)):
            situation = rollout.translator.compute_situations(
                obs[agent_index, None], np.array([agent_index])
            )
            line += f", sending {format_message(rollout.last_messages[0, agent_index])}: "
            line += f'"{translation.text}"' if translation.sentence else translation.text
            line += "" if translation.check_situations(situation)[0] else f" {WRONG_MARK}"
        # Collapse newlines, so that a message cannot imitate another agent's line.
        lines.append(" ".join(line.split()))
    return "\n".join(lines) + "\n"
