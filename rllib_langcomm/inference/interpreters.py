"""Converts between a text agent's sentences and a trained team's messages."""

from collections.abc import Sequence
from functools import cache
from typing import Protocol

import numpy as np

from langcomm_data.scripted import make_scripted_team
from langcomm_data.scripted.player import ScriptedPlayer
from rllib_langcomm.inference.sentence_encoder import SentenceEncoder
from rllib_langcomm.inference.translator import Translation, Translator
from rllib_langcomm.language.space import Vectors


class Interpreter(Protocol):
    def format_translation(self, translation: Translation) -> str | None:
        """Returns what the text agent reads, or None if it reads nothing."""

    def encode_sentences(self, agent_index: int, sentences: Sequence[str]) -> Vectors:
        """Returns the team's messages for the text agent's `sentences`, [M, message_dim]."""


class EnglishInterpreter:
    """For a person or a language model, who reads what `play` displays and writes freely."""

    def __init__(self, sentence_encoder: SentenceEncoder) -> None:
        self._sentence_encoder = sentence_encoder

    def format_translation(self, translation: Translation) -> str:
        return translation.text

    def encode_sentences(self, agent_index: int, sentences: Sequence[str]) -> Vectors:
        return self._sentence_encoder.encode_sentences(agent_index, sentences)


class ScriptedInterpreter:
    """For a scripted player, which parses only its own templates, whatever the team's dataset."""

    def __init__(self, translator: Translator) -> None:
        player = make_scripted_team(translator.env)[0]
        assert isinstance(player, ScriptedPlayer)
        self._translator, self._templates = translator, player.templates
        self._statements = {key: player.describe_key(key) for key in player.enumerate_keys()}
        self._encode_sentence = cache(self._parse_and_encode)

    def format_translation(self, translation: Translation) -> str | None:
        """A template cannot state a set of values, so it states the code's commonest key."""
        if translation.has_meaning and translation.commonest_key in self._statements:
            return self._templates.render(self._statements[translation.commonest_key], 0)
        return None

    def encode_sentences(self, agent_index: int, sentences: Sequence[str]) -> Vectors:
        return np.stack([self._encode_sentence(agent_index, sentence) for sentence in sentences])

    def _parse_and_encode(self, agent_index: int, sentence: str) -> Vectors:
        parsed = self._templates.parse(sentence).items()
        keys = [key for key, statements in self._statements.items() if statements.items() <= parsed]
        most_specific = max(keys, key=lambda key: len(self._statements[key]))
        return self._translator.encode_key(agent_index, most_specific)
