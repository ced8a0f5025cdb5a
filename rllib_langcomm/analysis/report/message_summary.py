"""The report's plots, dictionary and replays of one trained team's messages."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from langcomm_data.storage.metadata import DatasetInfo
from rllib_langcomm import columns as col
from rllib_langcomm.analysis.report.dictionary import DictionaryEntry, build_dictionary
from rllib_langcomm.analysis.report.heatmaps import plot_token_heatmaps
from rllib_langcomm.analysis.report.plot_style import CaptionedFigure
from rllib_langcomm.analysis.report.replays import build_replays
from rllib_langcomm.analysis.report.tsne_plots import plot_belief_tsne, plot_message_tsne
from rllib_langcomm.analysis.study import AnalysisResult


@dataclass(frozen=True)
class MessageSummary:
    dataset_info: DatasetInfo | None
    """Describes the dataset that supplies the sentences."""
    plots: list[CaptionedFigure]
    dictionary: list[DictionaryEntry]
    replays: dict[str, Any]

    @classmethod
    def from_analysis(cls, result: AnalysisResult, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        has_tokens = col.TOKENS in result.trained.team.agents[0].speaker.writes
        plots = [
            plot_message_tsne(result, rng),
            plot_token_heatmaps(result.record) if has_tokens else None,
            plot_belief_tsne(result.record, rng),
        ]
        dataset = result.translator.dataset if result.translator else None
        return cls(
            None if dataset is None else dataset.info,
            [plot for plot in plots if plot],
            build_dictionary(result),
            build_replays(result, seed),
        )
