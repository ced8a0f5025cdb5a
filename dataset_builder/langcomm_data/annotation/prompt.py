"""The prompt that requests a situation's descriptions, and the parser of its reply.

The journal and batch files identify a request by a hash of its prompt: changing this text
invalidates both.
"""

import re

from langcomm_data.llm.chat import ChatMessage
from langcomm_data.llm.completions import ChatReply
from langcomm_data.llm.replies import InvalidReplyError, strip_markup
from langcomm_envs.vector_env import VectorEnv

SENTENCE_COUNT = 3
MAX_SENTENCE_LENGTH = 400

_TASK = "You write what a player in a multi-player game tells the others about its own situation."
_RULES_HEADING = "These are the rules, as told to one player, who need not be the speaker:"
_INSTRUCTIONS = f"""\
You will be given a list of facts about the speaker's situation. Write {SENTENCE_COUNT} short \
sentences in which the speaker reports these facts, in the first person and in plain English.
- Each sentence must state every fact and make sense alone. Word each sentence differently.
- Keep every name, letter and number as given. State an order with words such as first and last.
- State nothing else: no name or role that is not listed, no other player, no equipment, no plan, \
no advice, no guess, and nothing that happened earlier or that someone said.
Reply with only the {SENTENCE_COUNT} sentences, one per line."""

_LIST_MARKER = re.compile(r"(?:[-*+>\u2022]\s+|\(?\d[.):]\s+|sentence ?\d?[.:]\s*)+", re.IGNORECASE)
_QUOTES = "\"'`*_\u201c\u201d\u2018\u2019, "
_NON_DESCRIPTION = re.compile(
    r"^#|:$|\bsentences\b|\blet me know\b|\bhope (?:this|that|these)\b|^(?:sure|certainly)\b"
    r"|\bsorry\b|\bcan(?:no|.)t (?:help|assist)\b",
    re.IGNORECASE,
)
"""Matches a heading, a preamble, a closing remark or a refusal."""
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm](?:y|e|ine))\b")


def build_messages(env: VectorEnv, situation: str) -> list[ChatMessage]:
    """Returns the prompt for `situation`, a key as `KeyScheme.format_key` formats it."""
    rules = [_RULES_HEADING, env.text.rules(0)] if env.text else []
    return [
        {"role": "system", "content": "\n\n".join([_TASK, *rules, _INSTRUCTIONS])},
        {"role": "user", "content": f"Facts: {situation}."},
    ]


def parse_descriptions(reply: ChatReply) -> list[str]:
    """Returns 1 to `SENTENCE_COUNT` distinct sentences, or raises `InvalidReplyError`."""
    if reply.failure:
        raise InvalidReplyError(f"It was {reply.failure} by the server.")
    if reply.cut_off:
        raise InvalidReplyError("It was cut off at the token limit.")
    lines = [" ".join(line.split()) for line in strip_markup(reply.text).splitlines()]
    list_items = [line[marker.end() :] for line in lines if (marker := _LIST_MARKER.match(line))]
    candidates = dict.fromkeys(line.strip(_QUOTES) for line in list_items or lines)
    sentences = [
        text
        for text in candidates
        if " " in text and len(text) <= MAX_SENTENCE_LENGTH and not _NON_DESCRIPTION.search(text)
    ]
    if not sentences:
        raise InvalidReplyError("It had no sentence that reports the facts.")
    if len(sentences) > SENTENCE_COUNT:
        sentences.sort(key=lambda text: not _FIRST_PERSON.search(text))
    return sentences[:SENTENCE_COUNT]
