"""The scripted USAR player. It inspects before cutting, and avoids concurrent cuts of one bomb."""

from collections.abc import Iterator
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from langcomm_data.players import Turn
from langcomm_data.scripted.player import Key, ScriptedPlayer
from langcomm_data.scripted.templates import SentenceTemplates, Statements
from langcomm_envs import NULL, VectorEnv
from langcomm_envs.usar import spec
from langcomm_envs.usar.spec import CUTTERS, FIRST_CUT, FIRST_MOVE, INSPECT, SCOUT, SEQUENCES

_ROOMS = range(len(spec.ROOMS))
# Room 0 is adjacent to all others, so the maximum graph distance is 2.
_DISTANCES = 2 - spec.ADJACENT - 2 * np.eye(len(_ROOMS))


class UsarPlayer(ScriptedPlayer):
    """Tracks each bomb's state from the inspections and cuts that the team announces."""

    # Bomb ids are words and a move omits its target, so that the only digit is the sender's room.
    templates = SentenceTemplates(
        {
            "empty": (
                "I am in room {room}, and it is clear",
                "Room {room} is empty, with nothing to defuse",
                "Nothing is left to do in room {room}",
            ),
            "bomb": (
                "I am in room {room} with bomb {bomb}",
                "Room {room} holds bomb {bomb}",
                "I can see bomb {bomb} here in room {room}",
            ),
            "shown": (
                "Bomb {bomb} in room {room} needs {colours}",
                "In room {room}, the wires of bomb {bomb} are {colours}",
                "The sequence for bomb {bomb} in room {room} is {colours}",
            ),
            "inspect": ("I will inspect", "Inspecting next", "Taking a closer look"),
            "move": ("I will move on", "Leaving now", "Heading out"),
            "cut": ("I will cut {colour}", "Cutting {colour} next", "Snipping {colour} now"),
            "needs": (
                "The bomb in room {room} still needs {colours}",
                "What is left to cut in room {room} is {colours}",
                "I believe room {room} calls for {colours}",
            ),
            "unknown": (
                "I do not know what any remaining bomb needs",
                "The next colours to cut are still unknown",
                "No sequence is known right now",
            ),
        },
        {
            "room": [str(label) for label in spec.ROOMS],
            "bomb": ("one", "two", "three", "four", "five"),
            "colours": [spec.format_sequence(sequence) for sequence in SEQUENCES],
            "colour": spec.COLOURS,
        },
    )
    epsilon = 0.06

    def __init__(self, env: VectorEnv, agent_index: int, rng: np.random.Generator) -> None:
        super().__init__(env, agent_index, rng)
        self._scout_rules = env.settings["rules"] == "scout"
        self._remaining_colours: dict[int, tuple[int, ...]] = {}
        """The remaining colours, for each room where they are known; most recently updated last."""
        self._teammate_rooms: dict[int, int] = {}
        self._room = 0
        self._has_private_information = False

    @override
    def enumerate_keys(self) -> Iterator[Key]:
        for room in _ROOMS:
            yield room, NULL, NULL
            for bomb, length in enumerate(spec.SEQUENCE_LENGTHS.values()):
                codes = [code for code, colours in enumerate(SEQUENCES) if len(colours) <= length]
                yield from ((room, bomb, colours) for colours in [NULL, *codes])

    @override
    def describe_key(self, key: Key) -> Statements:
        names = ("room", "bomb", "colours")
        slots = {name: code for name, code in zip(names, key, strict=True) if code != NULL}
        return {("empty", "bomb", "shown")[len(slots) - 1]: slots}

    @override
    def receive_statements(self, sender: int, statements: Statements) -> None:
        self._update_sequences(statements)
        for kind in statements.keys() & {"empty", "bomb", "shown"}:
            self._teammate_rooms[sender] = room = statements[kind]["room"]
            if "cut" in statements:
                self._record_cut(room, statements["cut"]["colour"])

    @override
    def observe_key(self, key: Key) -> None:
        self._room = key[0]
        self._has_private_information = (
            self._scout_rules and self._room not in self._remaining_colours
        )
        self._update_sequences(self.describe_key(key))

    @override
    def score_actions(self, turn: Turn) -> NDArray[Any]:
        agents_in_room = turn.obs[spec.AGENTS_IN_ROOM] > 0
        if turn.action_mask[INSPECT]:
            if self._remaining_colours.get(self._room) == ():
                # The bomb is still present, so the recorded cuts were wrong.
                del self._remaining_colours[self._room]
        elif self._can_inspect():
            self._remaining_colours[self._room] = ()
        remaining = self._remaining_colours.get(self._room)

        scores = np.full(len(spec.ACTIONS), -10.0)
        room_scores = np.array([self._score_room(room) for room in _ROOMS])
        scores[FIRST_MOVE:FIRST_CUT] = (room_scores - _DISTANCES).max(axis=1)
        if self._scout_rules and remaining != ():
            scores[FIRST_CUT:] = -np.inf
        if (
            remaining
            and self._select_cutting_agent(remaining[0], agents_in_room) == self.agent_index
        ):
            scores[FIRST_CUT + remaining[0]] = 10
        elif remaining is None and (
            self._scout_rules or agents_in_room.argmax() == self.agent_index
        ):
            scores[INSPECT] = 10
        elif remaining is None or CUTTERS[self.agent_index, list(remaining[1:])].any():
            # There is no no-op, so it inspects while it waits for a colour that it can cut.
            scores[INSPECT] = room_scores[self._room]
        return scores

    @override
    def get_belief(self) -> Statements:
        for room, colours in reversed(self._remaining_colours.items()):
            if colours:
                return {"needs": {"room": room, "colours": SEQUENCES.index(colours)}}
        return {"unknown": {}}

    @override
    def commit_action(self, action: int) -> Statements:
        if action < FIRST_CUT:
            return {"inspect" if action == INSPECT else "move": {}}
        self._record_cut(self._room, action - FIRST_CUT)
        return {"cut": {"colour": action - FIRST_CUT}}

    def _can_inspect(self) -> bool:
        return self.agent_index == SCOUT or not self._scout_rules

    def _select_cutting_agent(self, colour: int, agents_in_room: NDArray[np.bool_]) -> int | None:
        """Selects the agent that cuts `colour`. All agents in the room get the same result."""
        candidates = np.flatnonzero(agents_in_room & CUTTERS[:, colour]).tolist()
        if self._has_private_information and self.agent_index in candidates:
            return self.agent_index
        # The scout has the lowest priority, so that it can proceed to the next room.
        return max(candidates, default=None)

    def _score_room(self, room: int) -> float:
        """Returns a heuristic value of this agent being in `room`."""
        remaining = self._remaining_colours.get(room)
        occupants = [
            teammate for teammate, last_room in self._teammate_rooms.items() if last_room == room
        ]
        if remaining is None and self._can_inspect():
            return 1.5 if occupants and not self._scout_rules else 3
        if remaining is None:
            return 2 if SCOUT in occupants else 0.5
        if not remaining:
            return -5
        if not CUTTERS[self.agent_index, remaining[0]]:
            return 1.2 if CUTTERS[self.agent_index, list(remaining)].any() else -4
        if CUTTERS[occupants, remaining[0]].any():
            return 1
        return 1.8 if self._scout_rules and self.agent_index == SCOUT else 3.5

    def _update_sequences(self, statements: Statements) -> None:
        for kind, slots in statements.items():
            if kind == "empty":
                self._remaining_colours[slots["room"]] = ()
            elif "colours" in slots:
                reported = SEQUENCES[slots["colours"]]
                known = self._remaining_colours.pop(slots["room"], ())
                # An inspection is stale if an agent cut later in the same step.
                stale = known and reported[-len(known) :] == known
                self._remaining_colours[slots["room"]] = known if stale else reported

    def _record_cut(self, room: int, colour: int) -> None:
        if self._remaining_colours.get(room, ())[:1] == (colour,):
            self._remaining_colours[room] = self._remaining_colours.pop(room)[1:]
