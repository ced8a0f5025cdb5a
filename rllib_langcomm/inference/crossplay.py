"""Cross-play: evaluates a team with one agent replaced by an agent of another team."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any, override

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from langcomm_envs.errors import InputError
from rllib_langcomm.inference.language_map import NO_SENTENCE, LanguageMap
from rllib_langcomm.inference.loading import TrainedTeam
from rllib_langcomm.language.space import Vectors
from rllib_langcomm.networks.team import Team
from rllib_langcomm.training.evaluation import evaluate
from rllib_langcomm.utils.unique_rows import find_unique_rows

_CHANNEL_SETTINGS = (
    *("hidden_size", "speaker", "speak_from", "message_size"),
    *("vocabulary_size", "gate", "rounds"),
)


@dataclass(frozen=True)
class CrossPlayMatrices:
    """Mean metrics, [K, K]. Entry [i, j] is team i with one agent replaced by team j's."""

    episode_len_mean: NDArray[np.float64]
    episode_return_mean: NDArray[np.float64]
    success_rate: NDArray[np.float64] | None
    """None if the env does not report success."""


@dataclass(frozen=True)
class CrossPlayResult:
    """The result of `cross_play`."""

    raw: CrossPlayMatrices
    """With messages delivered unchanged. The diagonal is self-play."""
    translated: CrossPlayMatrices | None
    """With messages between the two teams translated through a sentence, on the diagonal too.

    None unless every team has a language, and all use the same embedder.
    """


def cross_play(teams: Sequence[TrainedTeam], episodes: int, seed: int = 0) -> CrossPlayResult:
    """Evaluates every ordered pair of teams, with and without translation.

    Args:
        teams: Results of `load_team` with the same method, env and channel settings.
        episodes: The number of episodes per pair, divided evenly among the replaced agent indices.
        seed: Seeds the envs and the sampling.

    Returns:
        The matrices of mean metrics, in the order of `teams`.

    Raises:
        InputError: If `teams` is empty, `episodes` < 1, or two teams are incompatible.
    """
    if not teams or episodes < 1:
        raise InputError("Cross-play needs at least one team and one episode.")
    for other in teams[1:]:
        _check_compatible(teams[0], other)
    translators = [translator for team in teams if (translator := LanguageMap.try_create(team))]
    embedders = {translator.dataset.info.embedder for translator in translators}
    translatable = len(translators) == len(teams) and len(embedders) == 1
    return CrossPlayResult(
        _evaluate_pairs(teams, None, episodes, seed),
        _evaluate_pairs(teams, translators, episodes, seed) if translatable else None,
    )


def translate_between_teams(
    source: LanguageMap, target: LanguageMap, agent_index: int, messages: Vectors
) -> Vectors:
    """Returns the codes of `target`'s agent `agent_index` for the sentences of `messages`."""
    unique_indices, inverse_indices = find_unique_rows(messages)
    codes = messages[unique_indices]
    sentence_indices = source.find_sentence_indices(source.compute_meanings(agent_index, codes))
    embeddings = source.dataset.texts(source.column).embeddings[sentence_indices]
    # An empty inbox is all zeros too, so silence must map to silence.
    has_sentence = codes.any(axis=1) & (sentence_indices != NO_SENTENCE)
    return (target.encode(agent_index, embeddings) * has_sentence[:, None])[inverse_indices]


class _TranslatingListener(nn.Module):
    """Wraps a listener, and translates the messages of `sender_indices` into its team's code."""

    def __init__(
        self,
        listener: nn.Module,
        source: LanguageMap,
        target: LanguageMap,
        sender_indices: Sequence[int],
    ) -> None:
        super().__init__()
        self.listener, self.source, self.target = listener, source, target
        self.sender_indices = sender_indices

    @override
    def forward(self, inbox: Tensor, agent_slice: slice) -> Tensor:
        messages = inbox.numpy().copy()
        for index in self.sender_indices:
            messages[:, index] = translate_between_teams(
                self.source, self.target, index, messages[:, index]
            )
        return self.listener(torch.from_numpy(messages), agent_slice)


def replace_agent(
    base: Team,
    partner: Team,
    agent_index: int,
    translators: tuple[LanguageMap, LanguageMap] | None = None,
) -> Team:
    """Returns a copy of `base` whose agent `agent_index` is that of `partner`.

    `translators` are those of `base` and of `partner`, in that order.
    """
    indices = range(base.shape.agents)
    team = deepcopy(base)
    team.shape = replace(base.shape, shared=False)
    team.agents = [(partner if i == agent_index else base).extract_agent(i) for i in indices]
    team.networks = nn.ModuleList(team.agents)
    if translators:
        for i, agent in enumerate(team.agents):
            source, target = translators if i == agent_index else reversed(translators)
            other_team_indices = [j for j in indices if (j == agent_index) != (i == agent_index)]
            agent.listener = _TranslatingListener(
                agent.listener, source, target, other_team_indices
            )
    return team


def _evaluate_pairs(
    teams: Sequence[TrainedTeam],
    translators: Sequence[LanguageMap] | None,
    episodes: int,
    seed: int,
) -> CrossPlayMatrices:
    num_agents, make_env = teams[0].team.shape.agents, teams[0].config.make_env
    metric_names = [field.name for field in fields(CrossPlayMatrices)]
    totals = np.zeros((len(metric_names), len(teams), len(teams)))
    team_indices = range(len(teams))
    for row, column, agent_index in product(team_indices, team_indices, range(num_agents)):
        if episode_count := len(range(agent_index, episodes, num_agents)):
            pair = (translators[row], translators[column]) if translators else None
            team = replace_agent(teams[row].team, teams[column].team, agent_index, pair)
            # All pairs use the same seeds, which reduces the variance of their differences.
            metrics = evaluate(team, make_env, episode_count, seed * num_agents + agent_index)
            means = np.array([metrics[name] for name in metric_names], dtype=float)
            totals[:, row, column] += means * episode_count
    lengths, returns, success_rates = totals / episodes
    return CrossPlayMatrices(
        lengths, returns, None if np.isnan(success_rates).any() else success_rates
    )


def _get_interface_settings(trained: TrainedTeam) -> dict[str, Any]:
    """Returns the values that must be equal for two teams to exchange agents."""
    metadata = trained.description.model_dump(include={"method", "env", "env_config"})
    settings = {name: getattr(trained.team.settings, name) for name in _CHANNEL_SETTINGS}
    return metadata | settings | {"message_policy_weight": trained.team.shape.critics}


def _check_compatible(first: TrainedTeam, second: TrainedTeam) -> None:
    expected, actual = _get_interface_settings(first), _get_interface_settings(second)
    if mismatches := [name for name in expected if expected[name] != actual[name]]:
        raise InputError(
            f"{first.path} and {second.path} are incompatible: they differ in `{mismatches[0]}`."
        )
