"""`analyze`: records a trained team's evaluation episodes, and computes every metric."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from langcomm_envs.errors import InputError
from rllib_langcomm import columns as col
from rllib_langcomm.analysis.definitions import list_metric_names
from rllib_langcomm.analysis.information import compute_information_metrics
from rllib_langcomm.analysis.interventions import compute_intervention_metrics
from rllib_langcomm.analysis.language_metrics import (
    compute_belief_metrics,
    compute_message_metrics,
)
from rllib_langcomm.analysis.message_meanings import MessageMeanings
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.analysis.recorder import InteractionRecorder
from rllib_langcomm.analysis.references import ReferenceScorer
from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.analysis.symbols import discretize_messages
from rllib_langcomm.analysis.topographic_similarity import compute_topsim_metrics
from rllib_langcomm.analysis.translated_messages import TranslatedMessages
from rllib_langcomm.analysis.translation_metrics import (
    compute_accuracy_metrics,
    compute_residual_bits,
    compute_truth_metrics,
)
from rllib_langcomm.inference.language_map import LanguageMap
from rllib_langcomm.inference.loading import TrainedTeam
from rllib_langcomm.inference.translator import Translator
from rllib_langcomm.language.descriptions import Descriptions
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.training.episode_statistics import average_metrics
from rllib_langcomm.training.evaluation import (
    MIN_EPISODES,
    choose_episode_count,
    collect_episode_metrics,
    make_evaluation_collectors,
)

# The size of the preliminary rollout that estimates the mean episode length.
_NUM_PROBE_EPISODES = 8
_MAX_PROBE_STEPS = 200


@dataclass(frozen=True)
class AnalysisResult:
    """The return value of `analyze`."""

    trained: TrainedTeam
    translator: Translator | None
    """None if the team has no channel, as is `translations`."""
    record: Interactions
    """The first episodes, as many as fit in 256 MiB."""
    symbols: Indices
    """[M, N]; see `discretize_messages`."""
    translations: TranslatedMessages | None
    meanings: MessageMeanings | None
    """None if the team has no map from its messages to the language space."""
    metrics: Metrics
    """Values by metric name; None for a metric that does not apply."""

    def save_record(self, path: str | Path) -> None:
        """Writes `record` and its translations, with one row per agent and step.

        Args:
            path: The Parquet file to write. An existing file is replaced.
        """
        text_columns = self.translations.get_text_columns() if self.translations else {}
        self.record.write_parquet(Path(path), text_columns)


def choose_analysis_episode_count(trained: TrainedTeam) -> int:
    """Returns 2,000, or fewer if the episodes are long."""
    (collector,) = make_evaluation_collectors(
        trained.team, trained.config.make_env, _NUM_PROBE_EPISODES
    )
    active_fractions = [
        columns[col.MASK].any(1).mean()
        for columns in islice(collector.iterate_first_episodes(), _MAX_PROBE_STEPS)
    ]
    # An analysis runs each episode four times, so its step budget is half of an evaluation's.
    if collector.statistics.counted.all():
        return MIN_EPISODES // 2
    return choose_episode_count(2 * sum(active_fractions))


def analyze(trained: TrainedTeam, episodes: int | None = None, seed: int = 0) -> AnalysisResult:
    """Computes the task, language and information metrics of a trained team.

    Args:
        trained: The team, from `load_team`.
        episodes: The number of episodes. The default is 2,000, or fewer if they are long.
        seed: Seeds the episodes, which are those that `evaluate` runs with the same seed.

    Returns:
        The metrics, and the interaction record from which they were computed.

    Raises:
        InputError: If the team's weights are not finite.
    """
    team, context = trained.team, trained.context
    if not all(weights.isfinite().all() for weights in team.parameters()):
        raise InputError(f"The weights in {trained.path} are not finite: training diverged.")
    if episodes is None:
        episodes = choose_analysis_episode_count(trained)
    recorder, rng = InteractionRecorder(), np.random.default_rng(seed)
    collectors = make_evaluation_collectors(team, trained.config.make_env, episodes, seed)
    episode_metrics = collect_episode_metrics(map(recorder.record_episodes, collectors))
    record = recorder.pop_record()
    metrics: Metrics = {"episodes": episodes} | average_metrics(episode_metrics)
    metrics |= dict.fromkeys(list_metric_names(context.env)) | metrics
    metrics["env_steps"] = trained.description.env_steps
    metrics["recorded_episodes"] = int(record.episode[-1]) + 1

    meanings, translated, symbols = None, None, discretize_messages(record, rng)
    if language_map := LanguageMap.try_create(trained):
        meanings = MessageMeanings.from_record(record, language_map)
        scorer = ReferenceScorer(context, language_map.column)
        metrics |= compute_message_metrics(record, meanings, scorer, rng)
    if record.predicted_beliefs is not None and team.settings.tom_target == "language":
        metrics |= compute_belief_metrics(record, ReferenceScorer(context, "belief"))
    if translator := Translator.try_create(trained):
        translated = TranslatedMessages.from_record(record, translator)
        dataset = translator.dataset
        descriptions = None if dataset is None else Descriptions(dataset, context.env)
        metrics |= compute_intervention_metrics(translator, episode_metrics, seed)
        metrics |= compute_truth_metrics(record, translated)
        metrics |= compute_accuracy_metrics(record, translated, descriptions)
        metrics |= compute_residual_bits(record, translated, symbols)
        metrics |= compute_topsim_metrics(record, meanings, rng)
        metrics |= compute_information_metrics(record, symbols, rng)
    return AnalysisResult(trained, translator, record, symbols, translated, meanings, metrics)
