"""A batched rollout in which a text agent replaces one of a trained team's agents."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from langcomm_data.players import Decision, Player, Turn
from langcomm_envs.vector_env import View
from rllib_langcomm import columns as col
from rllib_langcomm.inference.interpreters import Interpreter
from rllib_langcomm.inference.translator import Translation, Translator
from rllib_langcomm.language.space import Vectors
from rllib_langcomm.training.rollout_collector import RolloutCollector

MapFunction = Callable[..., Iterator[Decision]]
"""The built-in `map`, or `Executor.map`."""


@dataclass(frozen=True)
class TextAgent:
    """A player that reads and writes sentences, and the index of the agent that it replaces."""

    agent_index: int
    player: Player


class MixedTeamRollout:
    """Steps `collector` through one episode per env, with `text_agents[i]` acting in env i.

    The networks get a text agent's index as not alive, with an action mask that allows only the
    text agent's action. Without `translator` no message is translated, and without `interpreter`
    none passes between a text agent and the networks.
    """

    def __init__(
        self,
        collector: RolloutCollector,
        text_agents: Sequence[TextAgent],
        translator: Translator | None,
        interpreter: Interpreter | None,
        map_function: MapFunction = map,
    ) -> None:
        self.collector, self.text_agents = collector, text_agents
        self.translator, self._interpreter = translator, interpreter
        self._map_function = map_function
        self._steps = collector.iterate_first_episodes()
        self.timestep = 0
        self.last_sentences: list[dict[int, str]] = [{} for _ in range(collector.env.num_envs)]
        """The text agent's sentence in each env's last step, by agent index."""
        self.last_translations: list[dict[int, Translation]] = [{} for _ in self.last_sentences]
        """The translations of the networks' messages in that step, except meaningless silence."""
        self.last_messages: Vectors = np.zeros(
            collector.state[col.IN_FLIGHT].shape, dtype=np.float32
        )
        """The networks' messages in the last step, [B, N, message_dim]."""

    @property
    def is_done(self) -> bool:
        return not self.collector.statistics.counted.any()

    def step(self) -> list[dict[int, Any]]:
        """Steps every env once. Returns each env's actions, by agent index."""
        view = self.collector.view
        active = view.alive & self.collector.statistics.counted[:, None]
        turns = {
            env_index: self._build_turn(env_index)
            for env_index, text_agent in enumerate(self.text_agents)
            if active[env_index, text_agent.agent_index]
        }
        results = self._map_function(lambda i: self.text_agents[i].player.act(turns[i]), turns)
        decisions = dict(zip(turns, results, strict=True))

        action_mask, network_alive = view.action_mask.copy(), view.alive.copy()
        for env_index, decision in decisions.items():
            agent_index = turns[env_index].agent
            action_mask[env_index, agent_index] = np.arange(action_mask.shape[2]) == decision.action
            network_alive[env_index, agent_index] = False
        self.collector.view = View(view.obs, action_mask, network_alive)
        columns = next(self._steps)
        self.timestep += 1

        self.last_sentences = [{} for _ in self.last_sentences]
        self.last_translations = [{} for _ in self.last_sentences]
        self.last_messages = columns[col.MESSAGES]
        for env_index, decision in decisions.items():
            if text := (decision.message or "").strip():
                self.last_sentences[env_index][turns[env_index].agent] = text
        for agent_index in range(active.shape[1]):
            self._encode_sentences(agent_index)
            self._decode_messages(agent_index, columns[col.MASK][:, agent_index])
        return [
            {int(index): actions[index].tolist() for index in np.flatnonzero(agent_mask)}
            for actions, agent_mask in zip(columns[col.ACTIONS], active, strict=True)
        ]

    def _build_turn(self, env_index: int) -> Turn:
        view, agent_index = self.collector.view, self.text_agents[env_index].agent_index
        inbox = {
            sender_index: text
            for sender_index, translation in self.last_translations[env_index].items()
            if self._interpreter and (text := self._interpreter.format_translation(translation))
        }
        return Turn(
            agent_index,
            self.timestep,
            view.obs[env_index, agent_index],
            view.action_mask[env_index, agent_index],
            inbox,
            self.collector.env.describe(view, env_index, agent_index),
        )

    def _encode_sentences(self, agent_index: int) -> None:
        """Encodes the sentences of the text agents at `agent_index` into `state[IN_FLIGHT]`."""
        env_indices = [i for i, texts in enumerate(self.last_sentences) if agent_index in texts]
        if env_indices and self._interpreter:
            texts = [self.last_sentences[i][agent_index] for i in env_indices]
            codes = self._interpreter.encode_sentences(agent_index, texts)
            self.collector.state[col.IN_FLIGHT][env_indices, agent_index] = torch.from_numpy(codes)

    def _decode_messages(self, agent_index: int, env_mask: NDArray[np.bool_]) -> None:
        """Adds the networks' messages at `agent_index` to `last_translations`."""
        if self.translator:
            messages = self.last_messages[env_mask, agent_index]
            translations = self.translator.translate(agent_index, messages)
            for env_index, message, translation in zip(
                np.flatnonzero(env_mask), messages, translations, strict=True
            ):
                if message.any() or translation.has_meaning:
                    self.last_translations[env_index][agent_index] = translation
