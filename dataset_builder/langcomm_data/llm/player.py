"""An LLM player, with a persistent belief and a bounded history.

The string literals are part of the prompts: changing one invalidates users' journals.
"""

from collections import deque

from langcomm_data import defaults
from langcomm_data.llm.chat import ChatMessage, ChatModel
from langcomm_data.llm.completions import ChatReply
from langcomm_data.llm.prompts import REPLY_FORMAT, format_reply, format_turn, get_text_interface
from langcomm_data.llm.replies import InvalidReplyError, parse_reply
from langcomm_data.players import Decision, Turn
from langcomm_envs.vector_env import VectorEnv


def append_correction(prompt: str, error: InvalidReplyError) -> str:
    # The invalid reply is omitted from the retry: servers reject empty content, and a model tends
    # to repeat an error that is in its context.
    return f"{prompt}\n\nYour answer could not be used. {error} Answer again."


class ModelPlayer:
    """Prompts with the last `memory` steps, and retries an invalid reply `corrections` times."""

    def __init__(
        self,
        env: VectorEnv,
        chat_model: ChatModel,
        episode_index: int = 0,
        memory: int = defaults.MEMORY,
        corrections: int = defaults.CORRECTIONS,
    ) -> None:
        self._env, self._text_interface, self._chat_model = env, get_text_interface(env), chat_model
        self._episode_index, self._max_corrections = episode_index, corrections
        self._history: deque[tuple[str, Decision]] = deque(maxlen=memory)
        self._belief: str | None = None

    def act(self, turn: Turn) -> Decision:
        # The episode index makes every prompt of a run unique. Otherwise two episodes with equal
        # initial states would race for one cache entry, and a resumed run could diverge.
        turn_text = f"Game {self._episode_index + 1}. {format_turn(self._env, turn)}"
        belief_prefix = f"Your belief so far: {self._belief}\n\n" if self._belief else ""
        decision, is_filtered = self._request_decision(turn, belief_prefix + turn_text)
        if is_filtered:
            # Any earlier text may trigger the filter, and would block the following steps too.
            self._belief = None
            self._history.clear()
        else:
            self._belief = decision.belief or self._belief
            self._history.append((turn_text, decision))
        return decision

    def _request_decision(self, turn: Turn, prompt: str) -> tuple[Decision, bool]:
        """Also returns whether the decision is a fallback caused by a content filter."""
        # A new first reply would change the episode, and invalidate its later cached replies.
        replay_incomplete = self._has_cached_decision(turn, prompt)
        for _ in range(1 + self._max_corrections):
            messages = self._build_messages(turn.agent, prompt)
            reply = self._chat_model.get_reply(messages, replay_incomplete)
            try:
                return self._parse_decision(reply, turn), False
            except InvalidReplyError as error:
                self._chat_model.count_invalid_reply()
                prompt = append_correction(prompt, error)
        fallback = Decision(self._text_interface.harmless_action(turn.action_mask), invalid=True)
        return fallback, reply.failure == "filtered"

    def _has_cached_decision(self, turn: Turn, prompt: str) -> bool:
        """Returns whether the cache has a valid reply to `prompt` or to one of its corrections."""
        for _ in range(1 + self._max_corrections):
            reply = self._chat_model.get_cached_reply(self._build_messages(turn.agent, prompt))
            if reply is None:
                break
            try:
                self._parse_decision(reply, turn)
                return True
            except InvalidReplyError as error:
                prompt = append_correction(prompt, error)
        return False

    def _build_messages(self, agent_index: int, prompt: str) -> list[ChatMessage]:
        system_prompt = f"{self._text_interface.rules(agent_index)}\n{REPLY_FORMAT}"
        messages = [{"role": "system", "content": system_prompt}]
        pending_text = ""
        for turn_text, decision in self._history:
            if decision.invalid:
                # A model copies a fallback action that appears as an assistant message, and the
                # copy would be recorded as valid.
                action_name = self._text_interface.action_names[decision.action]
                pending_text += (
                    f"{turn_text}\nYou gave no usable answer, so your action was {action_name}.\n\n"
                )
                continue
            messages.append({"role": "user", "content": pending_text + turn_text})
            messages.append({"role": "assistant", "content": format_reply(self._env, decision)})
            pending_text = ""
        return [*messages, {"role": "user", "content": pending_text + prompt}]

    def _parse_decision(self, reply: ChatReply, turn: Turn) -> Decision:
        if reply.failure:
            raise InvalidReplyError(f"It was {reply.failure} by the server.")
        if reply.cut_off:
            raise InvalidReplyError("It was cut off at the length limit. Be brief.")
        if not reply.text.strip():
            raise InvalidReplyError("It was empty.")
        return parse_reply(reply.text, self._text_interface.action_names, turn.action_mask)
