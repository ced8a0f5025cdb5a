"""The prompt text around an env's rules and descriptions.

The response cache is keyed by a hash of the prompt: changing this text invalidates users' journals.
"""

from langcomm_data.players import Decision, Turn
from langcomm_envs.errors import InputError
from langcomm_envs.text import TextInterface
from langcomm_envs.vector_env import VectorEnv

REPLY_FORMAT = """\
In each round you may also send one message. The other players read it in the next round.

Answer every round with exactly these three lines:
BELIEF: one sentence on how you now understand the situation
ACTION: the name of one legal action
MESSAGE: one sentence to the other players, or the word none"""


def get_text_interface(env: VectorEnv) -> TextInterface:
    if env.text is None:
        raise InputError(
            f"{env.name} has no text interface. Attach one with `langcomm_envs.with_language`."
        )
    return env.text


def format_turn(env: VectorEnv, turn: Turn) -> str:
    """Formats the step number, the inbox and the description of the observation."""
    inbox_lines = [
        f"{env.agents[sender]} said: {text}" for sender, text in sorted(turn.inbox.items())
    ]
    return "\n".join(
        [f"Round {turn.step + 1}.", *(inbox_lines or ["No messages."]), turn.description]
    )


def format_reply(env: VectorEnv, decision: Decision) -> str:
    """Formats `decision` as `REPLY_FORMAT` specifies."""
    return (
        f"BELIEF: {decision.belief or 'none'}\n"
        f"ACTION: {get_text_interface(env).action_names[decision.action]}\n"
        f"MESSAGE: {decision.message or 'none'}"
    )
