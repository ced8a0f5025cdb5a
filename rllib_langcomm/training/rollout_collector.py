"""The rollout loop of training, evaluation, analysis and `play`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import array_api_compat.torch
import numpy as np
import torch
import tree

from langcomm_envs.array_env import ArrayEnv
from langcomm_envs.backend import Array, ArrayBackend
from langcomm_envs.vector_env import Step, VectorEnv, View
from rllib_langcomm import columns as col
from rllib_langcomm.networks.team import Channel, Team, identity_channel
from rllib_langcomm.training.episode_statistics import DeviceEpisodeStatistics, EpisodeStatistics
from rllib_langcomm.utils.torch_backend import TorchBackend

Batch = dict[str, Any]
State = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Rollout:
    """A batch of arrays or tensors, [B, T, ...], that replaces RLlib's episode objects."""

    batch: Batch
    episode_records: Sequence[torch.Tensor] = ()
    """On a device, the argument of `DeviceEpisodeStatistics.queue_fragment`."""

    def __len__(self) -> int:
        return math.prod(self.batch[col.FIRST].shape)

    def env_steps(self) -> int:
        return len(self)

    def agent_steps(self) -> int:
        return int(self.batch[col.MASK].sum())

    def split(self, parts: int) -> list[Rollout]:
        """Splits the envs into `parts` rollouts of equal size."""
        size = len(self.batch[col.FIRST]) // parts
        return [
            Rollout(tree.map_structure(lambda column, i=i: column[i : i + size], self.batch))
            for i in range(0, parts * size, size)
        ]


class RolloutCollector:
    """Steps a team in a `VectorEnv`, and holds the recurrent state between steps.

    With `on_device`, `env` must be an `ArrayEnv`, and moves to the team's device. A CUDA graph
    that registers `generator` can then capture `collect_fragment`, which returns tensors.
    """

    def __init__(
        self,
        team: Team,
        env: VectorEnv,
        seed: int,
        explore: bool = True,
        channel: Channel = identity_channel,
        on_device: bool = False,
    ) -> None:
        self.team, self.env, self.explore, self.channel = team, env, explore, channel
        self.state = team.get_initial_state(env.num_envs)
        self.device = self.state[col.HIDDEN_STATE].device
        self.generator = torch.Generator(self.device).manual_seed(seed)
        self.on_device = on_device
        self.backend = TorchBackend(self.generator) if on_device else ArrayBackend()
        if on_device:
            assert isinstance(env, ArrayEnv), f"`on_device` needs an ArrayEnv, got {env.name}."
            env.to(self.backend)
        self.view = env.reset()
        self.first = self.backend.asarray(np.ones(env.num_envs, dtype=bool))
        statistics_class = DeviceEpisodeStatistics if on_device else EpisodeStatistics
        self.statistics = statistics_class(env, self.backend)

    def step(self) -> tuple[Batch, Step]:
        """Steps every env once. Returns the step's columns, [B, ...], and the env's result."""
        return self.apply_actions(*self._compute_actions(self.view, self.first, self.state))

    def apply_actions(self, columns: Batch, state: dict[str, torch.Tensor]) -> tuple[Batch, Step]:
        """Completes a step, given the team's output `columns`, [B, ...], and its next `state`."""
        view, first, self.state = self.view, self.first, state
        result = self.env.step(columns[col.ACTIONS])
        columns |= _get_view_columns(view, first) | get_step_columns(self.env, view, result)
        self.view, self.first = result.view, result.terminated | result.truncated
        self.statistics.add(result, columns[col.EVENTS], columns[col.BITS], view.alive)
        return columns, result

    def collect_fragment(self, length: int) -> Rollout:
        """Collects `length` steps, across resets."""
        initial = self.view, self.first, self.state
        state_in = {name: self._from_tensor(values.clone()) for name, values in self.state.items()}
        steps, final_inputs, bootstrap_masks = [], [], []
        for t in range(length):
            columns, result = self.step()
            steps.append(columns)
            # A truncated episode and the fragment's end bootstrap from the final observation.
            mask = result.truncated if t < length - 1 else self.backend.xp.ones_like(self.first)
            bootstrap_masks.append(mask)
            final_inputs += self._select_final_inputs(result.final, mask)
        xp = self.backend.xp
        batch: Batch = {name: xp.stack([s[name] for s in steps], axis=1) for name in steps[0]}
        batch[col.NEXT_VF_PREDS] = self._compute_next_values(
            batch[col.VF_PREDS], final_inputs, xp.stack(bootstrap_masks)
        )
        episode_records = []
        if isinstance(self.statistics, DeviceEpisodeStatistics):
            episode_records = self.statistics.end_fragment()
            self._store_in_place(*initial)
        return Rollout(batch | {col.STATE_IN: state_in}, episode_records)

    def _select_final_inputs(self, final: View, mask: Array) -> list[tuple[Batch, State]]:
        """Returns the view and state of the envs in `mask` or, on a device, of every env."""
        if self.on_device:
            return [(vars(final), self.state)]
        if not len(env_indices := np.flatnonzero(mask)):
            return []
        view = {name: values[env_indices] for name, values in vars(final).items()}
        state = {name: values[torch.from_numpy(env_indices)] for name, values in self.state.items()}
        return [(view, state)]

    def _compute_next_values(
        self, values: Array, final_inputs: list[tuple[Batch, State]], mask: Array
    ) -> Array:
        """Returns `values` shifted by a step, or those of `final_inputs` where `mask`, [T, B]."""
        xp = self.backend.xp
        view, state = tree.map_structure(_concatenate, *final_inputs)
        final, _ = self._compute_actions(View(**view), xp.zeros_like(view["alive"][:, 0]), state)
        next_values, final_values = xp.roll(values, -1, axis=1), final[col.VF_PREDS]
        time_major = next_values.swapaxes(0, 1)
        if self.on_device:
            final_values = final_values.view_as(time_major)
            self.backend.copy_where(time_major, final_values, mask[..., None, None])
        else:
            time_major[mask] = final_values
        return next_values

    def _store_in_place(self, view: View, first: Array, state: State) -> None:
        """Moves the current values into these tensors, from which a graph's next replay starts."""
        for buffer, values in zip(
            tree.flatten((vars(view), first, state)),
            tree.flatten((vars(self.view), self.first, self.state)),
            strict=True,
        ):
            buffer.copy_(values)
        self.view, self.first, self.state = view, first, state

    def iterate_first_episodes(self) -> Iterator[Batch]:
        """Steps until every env has completed one episode, and masks the envs that have.

        Keeping the first episodes to finish would favour short ones.
        """
        while (is_running := self.statistics.counted.copy()).any():
            columns, _ = self.step()
            self.statistics.counted &= ~self.first
            yield columns | {col.MASK: columns[col.MASK] & is_running[:, None]}

    def _compute_actions(
        self, view: View, first: Array, state: Mapping[str, torch.Tensor]
    ) -> tuple[Batch, State]:
        batch: Batch = {
            name: self._to_tensor(values).unsqueeze(1)
            for name, values in _get_view_columns(view, first).items()
        }
        out = self.team.act(
            batch | {col.STATE_IN: state}, self.generator, self.explore, self.channel
        )
        next_state = out.pop(col.STATE_OUT)
        return {name: self._from_tensor(values)[:, 0] for name, values in out.items()}, next_state

    def _to_tensor(self, values: Array) -> torch.Tensor:
        return values if self.on_device else torch.tensor(values, device=self.device)

    def _from_tensor(self, values: torch.Tensor) -> Array:
        return values if self.on_device else values.cpu().numpy()


def get_step_columns(env: VectorEnv, view: View, result: Step) -> Batch:
    """Returns the rewards, events and done flags of the step from `view`, each [B, N, ...]."""
    xp = array_api_compat.torch if torch.is_tensor(view.alive) else np
    shape = (*view.alive.shape, len(env.event_names))
    events = xp.empty(shape, dtype=xp.float32, device=view.alive.device)
    for i, name in enumerate(env.event_names):
        events[..., i] = result.events[name]
    # A truncated agent is alive in the final view; any other has terminated.
    has_left = view.alive & ~result.final.alive
    return {
        col.REWARDS: result.rewards,
        col.EVENTS: events,
        col.TERMINATEDS: result.terminated[:, None] | has_left,
        col.TRUNCATEDS: result.truncated[:, None] & result.final.alive,
    }


def _get_view_columns(view: View, first: Array) -> Batch:
    return {
        col.OBS: view.obs,
        col.ACTION_MASK: view.action_mask,
        col.MASK: view.alive,
        col.FIRST: first,
    }


def _concatenate(*parts: Any) -> Any:
    return torch.cat(parts) if torch.is_tensor(parts[0]) else np.concatenate(parts)
