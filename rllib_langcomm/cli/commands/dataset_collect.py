"""`langcomm dataset collect`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from langcomm_data import defaults
from rllib_langcomm.cli.annotation import (
    MaxSituationsOption,
    get_situation_limit,
    request_descriptions,
    select_keys,
)
from rllib_langcomm.cli.dataset_options import DatasetOutputOptions, EnvOptions
from rllib_langcomm.cli.errors import print_note
from rllib_langcomm.cli.interrupts import handle_interrupt_gracefully
from rllib_langcomm.cli.llm_options import ChatOptions, EmbedderOptions, ServerOptions
from rllib_langcomm.cli.options import expand_option_groups, make_count_option
from rllib_langcomm.cli.progress import show_progress

if TYPE_CHECKING:
    from langcomm_data.annotation.job import AnnotationJob
    from langcomm_data.dataset import Dataset
    from langcomm_data.embedders import Embedder
    from langcomm_data.episodes import Match
    from langcomm_data.llm.chat import ChatModel
    from langcomm_data.llm.response_cache import ResponseCache
    from langcomm_data.storage.keys import Key


class PlayerKind(StrEnum):
    SCRIPTED = "scripted"
    LLM = "llm"


@expand_option_groups
def collect_dataset(
    *,
    player: Annotated[PlayerKind, typer.Option(help="The type of player for every agent.")],
    episodes: Annotated[int, make_count_option("Episodes to collect.", 1, defaults.MAX_EPISODES)],
    seed: Annotated[int, make_count_option("Seeds the envs and the scripted players.")] = 0,
    annotate: Annotated[
        bool, typer.Option(help="After an llm team's episodes, describe each situation.")
    ] = True,
    max_situations: MaxSituationsOption = None,
    env_options: EnvOptions,
    output: DatasetOutputOptions,
    embedding: EmbedderOptions,
    chat: ChatOptions,
    server: ServerOptions,
) -> None:
    """Run episodes with text players, and record their messages and beliefs.

    A model then describes each situation, as in `dataset annotate`. Its replies are cached in
    OUT.journal, from which the same command resumes.
    """
    from langcomm_data.episodes import Match
    from langcomm_data.llm.collect import collect_llm, collect_scripted
    from langcomm_data.llm.prompts import get_text_interface

    if (player is PlayerKind.LLM) != bool(chat.model):
        raise typer.BadParameter("--player llm needs --model, and --player scripted takes none.")
    if max_situations and not (annotate and chat.model):
        raise typer.BadParameter("--max-situations needs --player llm, without --no-annotate.")
    spec = Match(env_options.env, env_options.parse_env_config(), episodes, seed)
    get_text_interface(spec.game())  # Raises if the env has none.
    with output.lock_output() as response_cache:
        chat_model = chat.make_chat_model(server, response_cache) if chat.model else None
        embedder = embedding.make_embedder(server, response_cache)
        annotator = None
        if chat_model and annotate and spec.game().key_fields:
            annotator = _Annotator(spec, max_situations, chat, chat_model, response_cache)
            annotator.print_request_count()
        elif chat_model and annotate:
            print_note(
                f"{spec.env} has no key, so the dataset will have no descriptions. "
                "`with_language` adds one, from `describe` or from `key_fields` and `keys`."
            )
        with show_progress("Episodes", episodes, chat_model) as advance_progress:
            if chat_model:
                with handle_interrupt_gracefully():
                    dataset = collect_llm(
                        spec,
                        embedder,
                        chat_model,
                        chat.concurrency,
                        chat.memory,
                        chat.corrections,
                        advance_progress,
                    )
            else:
                dataset = collect_scripted(spec, embedder, advance_progress)
        if annotator:
            dataset = annotator.annotate_dataset(dataset, embedder)
        output.save_dataset(dataset)


class _Annotator:
    """Samples situations before the episodes, so that the request count is known in advance."""

    def __init__(
        self,
        match: Match,
        max_situations: int | None,
        chat: ChatOptions,
        chat_model: ChatModel,
        response_cache: ResponseCache,
    ) -> None:
        from langcomm_data.annotation.situations import NUM_ENVS, SituationCounter, get_key_scheme
        from langcomm_envs.registry import make_game

        env = make_game(match.env, match.env_config, NUM_ENVS, match.seed)
        self._counter = SituationCounter(env, get_key_scheme(env, None), match.seed)
        self._model = None if self._counter.scheme.is_sentence else chat_model.model
        self._max_situations, self._cache = max_situations, response_cache
        self._chat, self._chat_model = chat, chat_model

    def print_request_count(self) -> None:
        from langcomm_data.annotation.server import count_uncached_requests
        from langcomm_envs.registry import ENVS

        if not self._model:
            return
        keys = self._counter.list_keys()[: get_situation_limit(self._max_situations, self._model)]
        count = count_uncached_requests(self._make_job(keys), self._chat_model)
        # The team may reach situations of an external env that the random policy missed.
        bound = "" if self._counter.env.name in ENVS else "about "
        print_note(
            f"After the episodes, annotation adds {bound}{count:,} requests, one per situation. "
            "--no-annotate skips it."
        )

    def annotate_dataset(self, dataset: Dataset, embedder: Embedder) -> Dataset:
        from langcomm_data.annotation.merge import add_descriptions
        from langcomm_data.annotation.situations import get_own_descriptions

        self._counter.add_dataset(dataset)
        keys = select_keys(self._counter, self._max_situations, self._model)
        if self._model:
            job = self._make_job(keys)
            request_descriptions(job, self._chat_model, self._chat)
            descriptions = job.get_descriptions()
        else:
            descriptions = get_own_descriptions(self._counter.scheme, keys)
        return add_descriptions(self._counter.env, descriptions, self._model, embedder, dataset)

    def _make_job(self, keys: list[Key]) -> AnnotationJob:
        from langcomm_data.annotation.job import AnnotationJob

        env, scheme, chat = self._counter.env, self._counter.scheme, self._chat
        model = self._chat_model.model
        return AnnotationJob(
            env, scheme, keys, self._cache, model, chat.temperature, chat.max_tokens
        )
