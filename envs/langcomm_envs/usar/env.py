"""The dynamics of USAR.

`rules="reference"` is the published env. With `rules="scout"`, only one agent can inspect, and a
wrong cut destroys the bomb.
"""

from collections.abc import Mapping
from itertools import permutations
from typing import Any, override

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from langcomm_envs.array_env import ArrayEnv, EnvIndices, Transition
from langcomm_envs.backend import Array
from langcomm_envs.keys import NULL
from langcomm_envs.rendering import Board, Tile
from langcomm_envs.usar import bombs, spec
from langcomm_envs.usar.text import UsarText

_NUM_AGENTS, _NUM_ROOMS = len(spec.AGENTS), len(spec.ROOMS)
_NUM_BOMB_IDS = len(spec.SEQUENCE_LENGTHS) + 1  # id 0 is an empty room
_TRAINING_REWARDS = {
    "reference": {"correct_cuts": 0.1, "step": -0.06},
    "scout": {"correct_cuts": 0.1, "destroyed": -0.15, "step": -0.016},
}


class Usar(ArrayEnv[spec.UsarSettings]):
    """An episode terminates when no bomb remains, with success if all five were defused."""

    name = "usar"
    settings_class = spec.UsarSettings
    agents = spec.AGENTS
    observation_space = Box(-1, _NUM_ROOMS - 1, (spec.OBSERVATION_SIZE,), np.float32)
    action_space = Discrete(len(spec.ACTIONS))
    key_fields = spec.KEY_FIELDS
    event_names = bombs.EVENTS

    @override
    def _build_state(self) -> None:
        num_envs = self.num_envs
        self.training_reward = _TRAINING_REWARDS[self.config.rules]
        self.text = UsarText(self.config, self.compute_keys)
        self._build_tables()
        self.rooms = np.zeros((num_envs, _NUM_AGENTS), dtype=np.int64)
        self.bombs = np.zeros((num_envs, _NUM_ROOMS), dtype=np.int64)
        """Each room's index into `bombs.STATES`. A finished bomb is removed at the next step."""
        self.charges = np.zeros((num_envs, _NUM_AGENTS, bombs.NO_CUT + 1), dtype=np.int64)
        """[B, N, colour]. The `NO_CUT` column is always 0, which avoids a branch."""
        self.score = np.zeros(num_envs, dtype=np.float32)
        self._inspected_states = np.zeros_like(self.bombs)
        """For each room, the bomb's state at the last inspection in this step, or 0."""
        self._repeating_states = np.zeros_like(self.bombs)
        """As `_inspected_states`, but for the last inspection that repeats a colour."""
        self._unvisited = np.ones((num_envs, _NUM_AGENTS, _NUM_ROOMS), dtype=bool)
        self._uninspected = np.ones((num_envs, _NUM_AGENTS, _NUM_BOMB_IDS), dtype=bool)

    def _build_tables(self) -> None:
        scout_rules = self.config.rules == "scout"
        self._can_inspect = (np.arange(_NUM_AGENTS) == spec.SCOUT) | (not scout_rules)
        self._turn_orders = np.array(list(permutations(range(_NUM_AGENTS))))
        # [room, action]. Only the action mask restricts moves to adjacent rooms.
        self._next_room = np.repeat(np.arange(_NUM_ROOMS)[:, None], len(spec.ACTIONS), axis=1)
        self._next_room[:, spec.FIRST_MOVE : spec.FIRST_CUT] = np.arange(_NUM_ROOMS)
        self._adjacent = spec.ADJACENT
        self._cut_colours = np.array([bombs.NO_CUT] * spec.FIRST_CUT + [0, 1, 2])  # [action]
        self._initial_charges = np.pad(spec.CUTTERS * spec.INITIAL_CHARGES, ((0, 0), (0, 1)))
        self._decremented_charges = np.arange(-1, spec.INITIAL_CHARGES).clip(0)
        # As arrays, the bonuses make the reward's sum float64 on every backend.
        self._inspect_bonus = np.array(self.config.inspect_bonus, dtype=np.float64)
        self._explore_bonus = np.array(self.config.explore_bonus, dtype=np.float64)

        self._next_bomb_state, self._cut_events = bombs.build_cut_tables(
            wrong_cut_destroys=scout_rules
        )
        self._initial_bomb_states, self._cleared_states = bombs.INITIAL_STATES, bombs.CLEARED_STATES
        self._remaining_bomb_ids = bombs.BOMB_IDS[bombs.CLEARED_STATES]
        self._to_repeating, self._repeated_colours = bombs.REPEATING_STATES, bombs.REPEATED_COLOURS
        self._bomb_features = bombs.BOMB_FEATURES
        self._inspection_features = bombs.INSPECTION_FEATURES
        self._slot_weights, self._sequence_codes = spec.SLOT_WEIGHTS, spec.SEQUENCE_CODES

        # The flat index of each env's or agent's first element in a state array.
        env_indices = np.arange(self.num_envs)[:, None]
        self._agent_offsets, self._room_offsets = (
            env_indices * _NUM_AGENTS,
            env_indices * _NUM_ROOMS,
        )
        agent_indices = self._agent_offsets + np.arange(_NUM_AGENTS)
        self._charge_offsets = agent_indices * (bombs.NO_CUT + 1)
        self._unvisited_offsets = agent_indices * _NUM_ROOMS
        self._uninspected_offsets = agent_indices * _NUM_BOMB_IDS

    @override
    def _sample_initial_state(self, count: int) -> dict[str, Array]:
        bomb_indices = self.backend.random((count, _NUM_ROOMS)).argsort(axis=1)
        sequence_indices = self.backend.integers(6, (count, _NUM_ROOMS))
        return {
            "bombs": self._initial_bomb_states[bomb_indices, sequence_indices],
            "rooms": self.backend.integers(_NUM_ROOMS, (count, 1)),
            "charges": self._initial_charges,
            "score": 0,
            "_inspected_states": 0,
            "_repeating_states": 0,
            "_unvisited": True,
            "_uninspected": True,
        }

    def sample_turn_order(self) -> Array:
        """Samples the order in which each env's agents act in this step, [B, N]."""
        order_indices = self.backend.integers(len(self._turn_orders), (self.num_envs,))
        return self.backend.take(self._turn_orders, order_indices)

    @override
    def _apply_actions(self, actions: Array) -> Transition:
        xp = self.xp
        self.rooms[...] = self._next_room[self.rooms, actions]
        room_indices = self._room_offsets + self.rooms
        inspecting = (actions == spec.INSPECT) & self._can_inspect
        colours = self._cut_colours[actions]
        flat_charges, charge_indices = self.charges.reshape(-1), self._charge_offsets + colours
        charges = flat_charges[charge_indices]
        flat_charges[charge_indices] = self._decremented_charges[charges]
        self.backend.copy_where(colours, bombs.NO_CUT, charges == 0)
        events = self._apply_bomb_actions(room_indices, colours, inspecting)

        correct_cuts, _, points, destroyed = events
        self.score += points
        bomb_ids = self._remaining_bomb_ids[self.bombs]
        first_inspections = _record_visits(
            self._uninspected, self._uninspected_offsets + bomb_ids.take(room_indices), inspecting
        )
        first_visits = _record_visits(self._unvisited, self._unvisited_offsets + self.rooms, True)
        rewards = (
            (correct_cuts + points - destroyed)[:, None]
            + self._inspect_bonus * first_inspections
            + self._explore_bonus * first_visits
            - self.config.time_penalty
        )
        agent_events = xp.concat([events[..., None]] * _NUM_AGENTS, axis=2)
        return Transition(
            xp.asarray(rewards, dtype=xp.float32),
            terminated=bomb_ids.sum(axis=1) == 0,
            success=self.score == spec.MAX_SCORE,
            events=dict(zip(bombs.EVENTS, agent_events, strict=True)),
        )

    def _apply_bomb_actions(self, room_indices: Array, colours: Array, inspecting: Array) -> Array:
        """Applies cuts and inspections in a random order. Returns the team's events, [event, B].

        `room_indices` index the flattened `bombs`. All three arguments are [B, N].
        """
        self.bombs[...] = self._cleared_states[self.bombs]
        flat_states = self.bombs.reshape(-1)
        agent_indices = (self._agent_offsets + self.sample_turn_order()).T  # [turn, B]
        room_indices, colours = room_indices.take(agent_indices), colours.take(agent_indices)
        prior_states = self.xp.empty_like(room_indices)
        for turn in range(_NUM_AGENTS):
            turn_rooms = room_indices[turn]
            prior_states[turn] = states = flat_states[turn_rooms]
            flat_states[turn_rooms] = self._next_bomb_state[states, colours[turn]]
        # A cut only increases a state's index, so a room's last inspection has the maximum.
        inspected_states = prior_states * inspecting.take(agent_indices)
        for room_states, states in (
            (self._inspected_states, inspected_states),
            (self._repeating_states, self._to_repeating[inspected_states]),
        ):
            room_states *= 0
            self.backend.maximum_at(room_states.reshape(-1), room_indices, states)
        return self._cut_events[prior_states, colours].sum(axis=0).T

    @override
    def _compute_observations(self, env_indices: EnvIndices) -> Array:
        rooms = self.rooms[env_indices]
        room_indices = self._room_offsets[env_indices] + rooms
        inspected_states = self._inspected_states.take(room_indices) * self._can_inspect
        repeated_colours = self._repeated_colours[self._repeating_states.take(room_indices)]
        obs = self.backend.take(self._bomb_features, self.bombs.take(room_indices))
        obs += self._inspection_features[inspected_states, repeated_colours]
        obs[..., spec.ROOM] = rooms
        # The reference implementation omits the cutters from an episode's first observation.
        started = self.step_counts[env_indices, None, None] > 0
        obs[..., spec.HAS_CHARGE] = (self.charges[env_indices, :, : bombs.NO_CUT] > 0) & started
        obs[..., spec.AGENTS_IN_ROOM] = rooms[:, :, None] == rooms[:, None]
        return obs

    @override
    def _compute_action_mask(self) -> Array:
        has_bomb = self._cleared_states[self.bombs.take(self._room_offsets + self.rooms)] > 0
        inspect_mask = (has_bomb & self._can_inspect)[..., None]
        move_mask = self.backend.take(self._adjacent, self.rooms)
        cut_mask = self.charges[..., : bombs.NO_CUT] > 0
        return self.xp.concat([inspect_mask, move_mask, cut_mask], axis=-1)

    @override
    def compute_keys(self, obs: Array) -> Array:
        xp = self.xp
        angle = xp.atan2(obs[:, spec.ID_SIN], obs[:, spec.ID_COS]) % (2 * np.pi)
        bomb = xp.where(obs[:, spec.HAS_BOMB] > 0, xp.astype(angle.round(), xp.int64) - 1, NULL)
        slots = obs[:, spec.SEQUENCE_SLOTS][:, :9] > 0
        digits = (slots * self.backend.take(self._slot_weights, bomb)).sum(axis=1)
        colours = self._sequence_codes[xp.astype(digits, xp.int64)]
        return xp.stack([xp.astype(obs[:, spec.ROOM], xp.int64), bomb, colours], axis=1)

    @override
    def compute_episode_metrics(
        self, totals: Mapping[str, NDArray[Any]]
    ) -> dict[str, NDArray[Any]]:
        return {name: totals[name][:, 0] for name in self.event_names}

    @override
    def get_board(self, env_index: int) -> Board:
        rows = []
        for room, label in enumerate(spec.ROOMS):
            bomb = bombs.STATES[bombs.CLEARED_STATES[self.bombs[env_index, room]]]
            agent_tiles = [
                Tile(name, f"dark {colour}") if agent_room == room else Tile()
                for name, colour, agent_room in zip(
                    self.agents, spec.COLOURS, self.rooms[env_index], strict=True
                )
            ]
            bomb_tiles = [Tile(f"bomb {bomb.id}:", "gold")] if bomb.id else []
            bomb_tiles += [Tile(spec.COLOURS[code], spec.COLOURS[code]) for code in bomb.remaining]
            if not bomb.id and (finished_id := bombs.STATES[self.bombs[env_index, room]].id):
                # Agents still observe a bomb in the step that finishes it.
                bomb_tiles = [Tile(f"bomb {finished_id}:", "grey"), Tile("finished", "grey")]
            padding = [Tile("")] * (4 - len(bomb_tiles))
            rows.append([Tile(f"room {label}", "grey"), *agent_tiles, *bomb_tiles, *padding])
        return rows


def _record_visits(unvisited: Array, flat_indices: Array, mask: Array) -> Array:
    """Clears `unvisited` at `flat_indices` where `mask` is set. Returns the first visits."""
    flat_unvisited = unvisited.reshape(-1)
    was_unvisited = flat_unvisited[flat_indices]
    is_first_visit = was_unvisited & mask
    flat_unvisited[flat_indices] = was_unvisited ^ is_first_visit
    return is_first_visit
