"""Checkpoints that need no training: random teams, and Signal teams with hard-coded weights."""

import numpy as np
import torch

from helpers.teams import make_config, perturb_parameters
from langcomm_envs.signal.spec import SYMBOLS
from rllib_langcomm import columns as col
from rllib_langcomm.checkpoints.team_files import write_team_files
from rllib_langcomm.inference.loading import load_team


def _save_and_load(directory, config, catalog, team):
    directory.mkdir(parents=True, exist_ok=True)
    weights = {name: values.numpy() for name, values in team.state_dict().items()}
    dataset = catalog.context.dataset.to_bytes() if catalog.text_columns else None
    write_team_files(directory, config.build_metadata(0), weights, dataset)
    return load_team(directory)


def save_random_team(directory, method, env="predator_prey", env_config=None, seed=0, **settings):
    config = make_config(method, env, env_config, **settings)
    catalog = config.build_catalog()
    torch.manual_seed(seed)
    team = catalog.build_team()
    perturb_parameters(team, 0.3)
    return _save_and_load(directory, config, catalog, team)


@torch.no_grad()
def save_signal_team(directory, shift, dataset=None):
    """Saves optimal GLC agents, which encode symbol s by setting bit (s + shift) % 4 of 4."""
    config = make_config("GLC", "signal", {}, message_size=4, language_dim=8, dataset=dataset)
    catalog = config.build_catalog()
    team = catalog.build_team()
    agent, grounding = team.agents[0], catalog.context.get_grounding("message")
    for name, values in agent.named_parameters():
        values.copy_(torch.eye(*values.shape) if values.ndim == 2 else "norm.weight" in name)
    symbol_to_bit = torch.eye(4).roll(shift, 0)
    agent.encoder.layers[0].weight[4] = 0  # Ignore the timestep feature.
    agent.speaker.layers[-1].weight[:, :4] = symbol_to_bit
    agent.speaker.layers[-1].bias[:] = -1

    # Units 0 to 3 encode the symbol of agent 0, and units 4 to 7 that of agent 1.
    agent.listener.layers[0].weight[:] = 0
    for agent_index in range(2):
        row, column = 4 * agent_index, 32 * agent_index
        agent.listener.layers[0].weight[row : row + 4, column : column + 4] = symbol_to_bit.T
    for layer in (
        agent.observation_projection,
        agent.message_projection,
        agent.agent_action_embedding,
        *agent.gru.children(),
    ):
        layer.weight[:] = 0
    agent.message_projection.weight[32:] = 5 * torch.eye(16)
    embedding = agent.agent_action_embedding.weight.view(2, 5, 48)
    embedding[..., 16:32] = -100  # Zero the update gate, which discards the hidden state.
    # Mask each agent's own message.
    embedding[0, :, 32:36] = embedding[1, :, 36:40] = -100
    agent.policy.weight[:, :8] = 100 * torch.eye(4).repeat(1, 2)

    meaning_layers = agent.heads[col.MEANINGS].layers
    meaning_layers[0].weight[:4] = symbol_to_bit.T
    for symbol, name in enumerate(SYMBOLS):
        names_symbol = [name in sentence for sentence in grounding.sentences]
        centroid = np.mean(grounding.vectors[names_symbol], axis=0)
        meaning_layers[-1].weight[:, symbol] = torch.from_numpy(centroid)
    return _save_and_load(directory, config, catalog, team)
