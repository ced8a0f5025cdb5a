"""The report's dictionary: a team's most frequent codes, and their translations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rllib_langcomm.analysis.report.situation_labels import describe_situation, find_mode_index
from rllib_langcomm.analysis.study import AnalysisResult
from rllib_langcomm.analysis.symbols import SILENCE_SYMBOL, has_continuous_messages
from rllib_langcomm.inference.message_format import format_message
from rllib_langcomm.inference.translator import Translation

MAX_DICTIONARY_ENTRIES = 200


@dataclass(frozen=True)
class DictionaryEntry:
    speaker: str | None
    """None if all agents share their weights, and therefore their codes."""
    code: str
    fraction: float
    """The code's count divided by the number of agent steps."""
    translation: Translation
    """The code's most frequent translation."""
    situation: str
    """The situation in which the code is sent most often."""


def build_dictionary(result: AnalysisResult) -> list[DictionaryEntry]:
    """Returns entries by descending frequency. Continuous messages have one per cluster."""
    record, translations = result.record, result.translations
    if translations is None or not record.sent.any():
        return []
    shares_weights, is_continuous = (
        result.trained.team.shape.shared,
        has_continuous_messages(record),
    )
    all_rows, all_agents = np.nonzero(record.present)
    symbols = result.symbols[all_rows, all_agents]
    code_ids = symbols if shares_weights else symbols * len(record.env.agents) + all_agents
    entries = []
    for code_id in pd.Series(code_ids).value_counts().index[:MAX_DICTIONARY_ENTRIES]:
        rows, agents = all_rows[code_ids == code_id], all_agents[code_ids == code_id]
        text_index = find_mode_index(translations.text_ids[rows, agents])
        mode_index = find_mode_index(record.situations[rows, agents])
        row, agent_index = rows[mode_index], agents[mode_index]
        symbol = result.symbols[row, agent_index]
        if is_continuous and symbol != SILENCE_SYMBOL:
            code = f"cluster {symbol}"
        else:
            code = format_message(record.messages[row, agent_index])
        entries.append(
            DictionaryEntry(
                speaker=None if shares_weights else record.env.agents[agent_index],
                code=code,
                fraction=len(rows) / len(all_rows),
                translation=translations.get_translation(rows[text_index], agents[text_index]),
                situation=describe_situation(record, row, agent_index),
            )
        )
    return entries
