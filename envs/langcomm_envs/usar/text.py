"""The text interface of USAR."""

from collections.abc import Callable
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from langcomm_envs.keys import NULL
from langcomm_envs.text import TextInterface, join_items
from langcomm_envs.usar import spec

_AGENT_NAMES = np.array([name.title() for name in spec.AGENTS])
_COLOURS = np.array(spec.COLOURS)
_RULES = {
    "reference": (
        "Anyone may inspect. That shows the bomb's remaining colours to everyone in the room, for "
        "one round. A wrong cut does nothing. The mission ends when all bombs are defused"
    ),
    "scout": (
        "Only Alpha may inspect. That shows the bomb's remaining colours to Alpha alone, for one "
        "round. A wrong cut destroys the bomb, which then scores nothing, and the mission "
        "succeeds only if all five are defused. It ends when no bomb is left"
    ),
}


class UsarText(TextInterface):
    """The fallback action is `inspect`, or else a move, because a cut could destroy a bomb."""

    action_names = spec.ACTIONS
    idle_action = spec.INSPECT

    def __init__(
        self, config: spec.UsarSettings, compute_keys: Callable[[NDArray[Any]], NDArray[Any]]
    ) -> None:
        self.config, self._compute_keys = config, compute_keys

    @override
    def rules(self, agent: int) -> str:
        corridors = join_items([f"{start}-{end}" for start, end in spec.CORRIDORS])
        cutters = "; ".join(
            f"{name} has {join_items(_COLOURS[cutter_mask].tolist())}"
            for name, cutter_mask in zip(_AGENT_NAMES, spec.CUTTERS, strict=True)
        )
        return (
            f"You are {_AGENT_NAMES[agent]}, one of three specialists who must defuse five bombs, "
            f"one in each of the rooms {join_items(spec.ROOMS)}. Two-way corridors join the rooms "
            f"{corridors}. You see only the room that you are in.\n"
            "A bomb has a hidden sequence of different colours, which must be cut in order. Bombs "
            "1 and 2 have one colour, bombs 3 and 4 have two, and bomb 5 has three. A defused bomb "
            f"scores {spec.POINTS_PER_COLOUR} points for each. Cutters differ: {cutters}. Each "
            f"cutter works {spec.INITIAL_CHARGES} times.\n"
            "In each round everyone takes one action, and these happen in a random order: inspect "
            "the bomb in your room, go along a corridor, or cut a colour. You cannot wait. A "
            "finished bomb is still seen in the round that finishes it, and is then gone.\n"
            f"{_RULES[self.config.rules]}, or after {self.config.max_steps} rounds."
        )

    @override
    def observation(self, agent: int, obs: NDArray[Any]) -> str:
        room, bomb, colours = self._compute_keys(obs[None])[0]
        teammate_mask = (obs[spec.AGENTS_IN_ROOM] > 0) & (np.arange(len(_AGENT_NAMES)) != agent)
        occupancy = (
            f"with {join_items(_AGENT_NAMES[teammate_mask].tolist())}"
            if teammate_mask.any()
            else "alone"
        )
        lines = [f"You are in room {spec.ROOMS[room]}, {occupancy}."]
        if bomb == NULL:
            lines.append("There is no bomb here.")
        else:
            suffix = " It is partly cut." if obs[spec.PARTLY_CUT] else ""
            lines.append(f"Bomb {bomb + 1} is here.{suffix}")
        if colours != NULL:
            sequence = spec.format_sequence(spec.SEQUENCES[colours])
            lines.append(f"An inspection in the last round showed that it needs {sequence}.")
        elif bomb != NULL and obs[spec.INSPECTED] == 0:
            lines.append("An inspection in the last round showed that nothing is left to cut.")
        if charged_colours := _COLOURS[obs[spec.HAS_CHARGE] > 0].tolist():
            lines.append(f"Your cutters with charge left: {join_items(charged_colours)}.")
        return "\n".join(lines)
