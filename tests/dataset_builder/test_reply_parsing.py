import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langcomm_data.llm.replies import InvalidReplyError, parse_reply
from langcomm_data.players import Decision
from langcomm_envs import ENVS, make_game

ACTION_NAMES = ("turn_left", "turn_right", "left", "right", "up", "down", "stay")
PLAIN_REPLY = "BELIEF: It's near.\nACTION: up\nMESSAGE: Go left, I'm going down."


def parse_unmasked(reply, action_names=ACTION_NAMES):
    return parse_reply(reply, action_names, np.ones(len(action_names), dtype=bool))


@pytest.mark.parametrize(
    "reply",
    [
        PLAIN_REPLY,
        PLAIN_REPLY.replace("\n", "  \r\n\r\n"),
        PLAIN_REPLY.replace("\n", " "),
        PLAIN_REPLY.replace("MESSAGE", "COMMUNICATION"),
        PLAIN_REPLY.replace(": ", ":\n"),
        f"```text\n{PLAIN_REPLY}\n```",
        f"```{PLAIN_REPLY}```",
        f"Sure! Here is my next action: a good one.\n\n{PLAIN_REPLY}\n\nI hope that helps.",
        f"<think>\nACTION: down\nNo.\n</think>\n{PLAIN_REPLY}",
        f"ACTION: down? No.\n</think>\n\n{PLAIN_REPLY}",
        "**BELIEF:** It's near.\n**ACTION:** **up**\n**MESSAGE**: Go **left**, I'm going down.",
        "- *Belief:* It's near.\n- _Action_: `UP`.\n- __Message:__ 'Go left, I'm going down.'",
        "1. belief: [It's near.]\n2. action: [Up]\n3. message: [\"Go left, I'm going down.\"]",
        "## MESSAGE: \u201cGo left, I'm going down.\u201d\n"
        "## ACTION: \u2018up\u2019\nBELIEF: It's near.",
        "BELIEF: It's\nnear.\nACTION: move up (not left)\nMESSAGE: Go left, I'm going down.",
        "Belief: It's near. Action selection: Go up. Message to Team: \"Go left, I'm going down.\"",
    ],
)
def test_markup_does_not_affect_the_parsed_decision(reply):
    assert parse_unmasked(reply) == Decision(4, "Go left, I'm going down.", "It's near.")


@pytest.mark.parametrize(
    ("action_text", "expected_name"),
    [("Turn Left", "turn_left"), ("turn to the right", "turn_right"), ("stay put", "stay")],
)
def test_action_matches_the_full_name(action_text, expected_name):
    assert ACTION_NAMES[parse_unmasked(f"ACTION: {action_text}").action] == expected_name


@pytest.mark.parametrize(
    ("action_text", "expected_name"),
    [
        ("Move to Room 8", "go_to_8"),
        ("Inspect Bomb", "inspect"),
        ("cut the red wire", "cut_red"),
        ("go\\_to\\_0", "go_to_0"),
    ],
)
def test_usar_actions_match_paraphrases(action_text, expected_name):
    action_names = make_game("usar").text.action_names
    assert (
        action_names[parse_unmasked(f"ACTION: {action_text}", action_names).action] == expected_name
    )


def test_bare_number_is_not_parsed_as_a_room():
    with pytest.raises(InvalidReplyError, match="'3' is not an action"):
        parse_unmasked("ACTION: 3", make_game("usar").text.action_names)


@pytest.mark.parametrize("env_name", ENVS)
def test_every_action_name_of_every_env_round_trips(env_name):
    action_names = make_game(env_name).text.action_names
    assert [
        parse_unmasked(f"ACTION: {name.upper()}", action_names).action for name in action_names
    ] == [*range(len(action_names))]


@pytest.mark.parametrize(
    ("reply", "expected_message"),
    [
        ("BELIEF: I should go up.\nMESSAGE: Going up.", "no line that starts with ACTION:"),
        ("ACTION:\nMESSAGE: up", "no line that starts with ACTION:"),
        ("MESSAGE: Your best ACTION: left", "no line that starts with ACTION:"),
        ("<think>\nACTION: up", "no line that starts with ACTION:"),
        ("ACTION: fly", "'fly' is not an action. Choose exactly one of: turn_left, "),
        ("ACTION: not up", "'not up' is not an action"),
        ("ACTION: up or down", "'up or down' is not an action"),
        ("ACTION: rotate left", "'rotate left' is not an action"),
        ("ACTION: up\nACTION: down", "disagree"),
        (f"ACTION: up\nMESSAGE: {'la ' * 700}", "message was over 2000 characters"),
    ],
)
def test_invalid_reply_raises_a_specific_message(reply, expected_message):
    with pytest.raises(InvalidReplyError, match=expected_message):
        parse_unmasked(reply)


def test_masked_action_error_lists_the_legal_actions():
    with pytest.raises(
        InvalidReplyError, match=r"^up is not legal in this round. .*: left, stay\.$"
    ):
        parse_reply("ACTION: up", ACTION_NAMES, np.isin(ACTION_NAMES, ["left", "stay"]))


@pytest.mark.parametrize("placeholder", ["", '""', "none", "None.", "[No message]", "N/A", "-"])
def test_placeholder_message_is_parsed_as_none(placeholder):
    assert parse_unmasked(f"ACTION: up\nMESSAGE: {placeholder}") == Decision(4)


@pytest.mark.parametrize(
    "message", ['"Up" beats "down"', "[1, 2] or [3, 4]", "None of us is near.", "Next Action: left"]
)
def test_message_preserves_inner_quotes_and_labels(message):
    assert parse_unmasked(f"ACTION: up\nMESSAGE: {message}") == Decision(4, message)


word_lists = st.lists(
    st.sampled_from([*ACTION_NAMES, "action:", "I'm", "(2,3)", "\u00e9t\u00e9", "not"]), min_size=1
)


@settings(derandomize=True)
@given(
    word_lists.map(" ".join),
    st.sampled_from(ACTION_NAMES),
    word_lists.map(" ".join),
    st.permutations(range(3)),
)
def test_action_names_in_sentences_do_not_affect_the_action(belief, action, message, order):
    lines = [f"BELIEF: {belief}", f"ACTION: {action}", f"MESSAGE: {message}"]
    reply = "\n".join(lines[index] for index in order)
    assert parse_unmasked(reply) == Decision(ACTION_NAMES.index(action), message, belief)


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.text(max_size=4) | st.sampled_from(["\nACTION: up\n", "\nMESSAGE:", "\x1b", '"']))
)
def test_arbitrary_reply_is_invalid_or_has_a_printable_message(fragments):
    with contextlib.suppress(InvalidReplyError):
        message = parse_unmasked("".join(fragments)).message
        assert message is None or (message == message.strip() != "" and "\x1b" not in message)
