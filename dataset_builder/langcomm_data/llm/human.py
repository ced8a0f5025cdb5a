"""A player controlled from the terminal."""

from collections.abc import Callable

from langcomm_data.llm.prompts import format_turn, get_text_interface
from langcomm_data.llm.replies import InvalidReplyError, parse_legal_action
from langcomm_data.players import Decision, Turn
from langcomm_envs.vector_env import VectorEnv


class HumanPlayer:
    """Prints the text that an LLM would receive, and prompts until the action is legal."""

    def __init__(
        self,
        env: VectorEnv,
        read_input: Callable[[str], str] = input,
        write_output: Callable[[str], None] = print,
        prompt_for_belief: bool = False,
    ) -> None:
        self._env, self._text_interface = env, get_text_interface(env)
        self._read_input, self._write_output = read_input, write_output
        self._prompt_for_belief = prompt_for_belief

    def act(self, turn: Turn) -> Decision:
        if turn.step == 0:
            self._write_output(self._text_interface.rules(turn.agent))
        self._write_output(f"\n{format_turn(self._env, turn)}")
        belief = self._read_input("Belief: ").strip() if self._prompt_for_belief else None
        action = self._read_action(turn)
        message = self._read_input("Message (Enter for none): ").strip()
        return Decision(action, message or None, belief or None)

    def _read_action(self, turn: Turn) -> int:
        action_names = self._text_interface.action_names
        while True:
            try:
                text = self._read_input("Action: ")
                return parse_legal_action(text, action_names, turn.action_mask)
            except InvalidReplyError as error:
                self._write_output(str(error))
