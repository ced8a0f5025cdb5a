"""Synthetic interaction records, datasets, Tune results and checkpoints for the analysis tests."""

import json

import numpy as np
import torch

from helpers.checkpoints import save_random_team
from helpers.teams import make_config, perturb_parameters
from langcomm_data.assemble import assemble
from langcomm_data.players import Row
from langcomm_envs import make_game
from langcomm_envs.signal.spec import SYMBOLS
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.checkpoints.team_files import write_team_files
from rllib_langcomm.inference.calibration import MessageSample
from rllib_langcomm.inference.translator import Translator
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.settings import Settings


class OrthogonalEmbedder:
    """Embeds any two sentences with cosine 0."""

    name = "orthogonal"

    def embed(self, texts):
        return np.eye(len(texts), dtype=np.float32)


def make_orthogonal_dataset(env, sentences_by_key):
    """Uses each sentence as both the message and the belief of its key."""
    rows = [Row(key, sentence, sentence) for key, sentence in sentences_by_key.items()]
    return assemble(env, rows, OrthogonalEmbedder(), "imported")


def make_run_context(env, sentences_by_key, **overrides):
    settings = Settings(whiten=False, language_dim=len(sentences_by_key), **overrides)
    context = RunContext(settings, env)
    context.dataset = make_orthogonal_dataset(env, sentences_by_key)
    return context


def make_signal_env():
    return make_game("signal", {}, 1, 0)


def make_record(env, obs, messages, episode_length=1, bits_per_message=2.0, **fields):
    """An all-zero message is silence, and costs no bits."""
    messages = np.asarray(messages, dtype=np.float32)
    num_steps, num_agents = messages.shape[:2]
    defaults = {
        "episode": np.arange(num_steps) // episode_length,
        "step": np.arange(num_steps) % episode_length,
        "present": np.ones((num_steps, num_agents), dtype=bool),
        "bits": messages.any(axis=2) * np.float32(bits_per_message),
        "actions": np.zeros((num_steps, num_agents), dtype=np.int64),
        "rewards": np.zeros((num_steps, num_agents), dtype=np.float32),
        "hidden_states": np.zeros((num_steps, num_agents, 1), dtype=np.float32),
    }
    return Interactions(env, obs=np.float32(obs), messages=messages, **defaults | fields)


def make_signal_record(symbols, tokens, **fields):
    """Two agents observe `symbols` and send `tokens`, both [M, 2]. Token -1 is silence."""
    return make_record(make_signal_env(), np.eye(4, 5)[symbols], np.eye(5, 4)[tokens], **fields)


def make_coarse_signal_dataset():
    """Each description is true of two symbols: the first two, or the last two."""
    sentences = [" or ".join(SYMBOLS[start : start + 2]) for start in (0, 0, 2, 2)]
    # Repeats give the default `language_dim` of `save_signal_team` enough distinct sentences.
    rows = [
        Row((symbol,), sentence + "!" * count, sentence)
        for symbol, sentence in enumerate(sentences)
        for count in range(5)
    ]
    return assemble(make_signal_env(), rows, OrthogonalEmbedder(), "imported")


def make_translator(trained, record, dataset):
    """Returns a translator whose facts are measured on `record`."""
    mask = record.present
    sample = MessageSample(mask.nonzero()[1], record.obs[mask], record.messages[mask])
    return Translator(trained, dataset, [sample])


def make_signal_translator(directory, symbols, tokens, dataset):
    trained = save_random_team(directory, "Proto", "signal", {}, vocabulary_size=4)
    return make_translator(trained, make_signal_record(symbols, tokens), dataset)


def write_untrained_checkpoint(
    directory, method, env="signal", env_config=None, dataset=None, **settings
):
    """Perturbs the weights so that messages depend on observations. Returns `directory`."""
    config = make_config(method, env, env_config or {}, **settings)
    catalog = config.build_catalog()
    torch.manual_seed(config.seed)
    team = catalog.build_team()
    perturb_parameters(team, 0.3)
    dataset_bytes = None
    if catalog.text_columns:
        dataset_bytes = (dataset or catalog.context.dataset).to_bytes()
    directory.mkdir(parents=True)
    weights = {name: values.numpy() for name, values in team.state_dict().items()}
    write_team_files(directory, config.build_metadata(300), weights, dataset_bytes)
    return directory


def write_tune_results(trial_directory, curve, done=True):
    """Writes a trial's files, with one result per (env steps, mean return) pair in `curve`."""
    results = [
        {
            "num_env_steps_sampled_lifetime": env_steps,
            "env_runners": {"episode_return_mean": mean_return},
            "done": done and iteration == len(curve),
        }
        for iteration, (env_steps, mean_return) in enumerate(curve, 1)
    ]
    trial_directory.mkdir(parents=True, exist_ok=True)
    (trial_directory / "params.json").write_text("{}")
    lines = (f"{json.dumps(result)}\n" for result in results)
    (trial_directory / "result.json").write_text("".join(lines))
