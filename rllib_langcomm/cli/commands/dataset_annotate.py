"""`langcomm dataset annotate`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from langcomm_data import defaults
from rllib_langcomm.cli.annotation import (
    MaxSituationsOption,
    format_problems,
    request_descriptions,
    select_keys,
)
from rllib_langcomm.cli.dataset_options import DatasetOutputOptions, EnvOptions
from rllib_langcomm.cli.llm_options import (
    EMBEDDER_HELP,
    EmbedderOptions,
    ModelOptions,
    ServerOptions,
)
from rllib_langcomm.cli.options import expand_option_groups, make_count_option, make_text_option

if TYPE_CHECKING:
    from langcomm_data.annotation.job import AnnotationJob
    from langcomm_data.dataset import Dataset


@dataclass(frozen=True)
class BatchOptions:
    """Files in OpenAI's Batch format, which replace a server."""

    write_requests: Annotated[
        Path | None, make_text_option("FILE", "Write the unanswered requests as a batch, and stop.")
    ] = None
    read_responses: Annotated[
        list[Path] | None, make_text_option("FILE", "Read a batch's output file; repeatable.")
    ] = None

    @property
    def is_enabled(self) -> bool:
        return bool(self.write_requests or self.read_responses)

    def process_files(self, job: AnnotationJob) -> None:
        """Journals the responses and writes the requests; then raises if a response is faulty."""
        from langcomm_data.annotation.batch import read_response_files, write_request_file
        from langcomm_envs.errors import InputError

        problems = read_response_files(job, self.read_responses) if self.read_responses else []
        if self.write_requests:
            request_count = write_request_file(job, self.write_requests)
            print(f"Wrote {request_count:,} requests to {self.write_requests}.")
        if problems:
            total, pending_count = len(job.requests), len(job.list_pending())
            next_step = (
                "--write-requests writes the remaining requests."
                if pending_count
                else "Run the command without --read-responses to write the dataset."
            )
            raise InputError(
                f"{format_problems(problems)}\nThe journal has valid replies for "
                f"{total - pending_count:,} of {total:,} situations. {next_step}"
            )


@dataclass(frozen=True)
class InheritedEmbedderOptions(EmbedderOptions):
    """An embedder that defaults to that of the dataset to extend."""

    embedder: Annotated[
        str,
        typer.Option(
            help=f"{EMBEDDER_HELP} By default that of --dataset, or else {defaults.EMBEDDER}."
        ),
    ] = ""

    def resolve_defaults(self, dataset: Dataset | None) -> EmbedderOptions:
        if dataset is None or self.embedder not in ("", dataset.info.embedder):
            return replace(self, embedder=self.embedder or defaults.EMBEDDER)
        if dataset.info.embedder.startswith("table:"):
            raise typer.BadParameter(
                f"The embeddings of {dataset.name} come from a table, which names no model. "
                "Pass --embedder, which embeds all of its sentences again."
            )
        dimensions = dataset.embedding_dim if self.dimensions is None else self.dimensions
        return replace(self, embedder=dataset.info.embedder, dimensions=dimensions)


@expand_option_groups
def annotate_dataset(
    *,
    source: Annotated[
        str | None,
        make_text_option("DATASET", "A dataset to extend: a file, or builtin:NAME.", "--dataset"),
    ] = None,
    run: Annotated[
        Path | None, make_text_option("RUN", "Also sample situations from these trained teams.")
    ] = None,
    max_situations: MaxSituationsOption = None,
    seed: Annotated[int, make_count_option("Seeds the sample of situations.")] = 0,
    env_options: EnvOptions,
    output: DatasetOutputOptions,
    batch: BatchOptions,
    embedding: InheritedEmbedderOptions,
    chat: ModelOptions,
    server: ServerOptions,
) -> None:
    """Describe each situation, with a chat model or with the env's `describe` function.

    Only descriptions are shown as translations. A model's replies are cached in OUT.journal, from
    which the same command resumes.
    """
    from langcomm_data.annotation import situations
    from langcomm_data.annotation.job import AnnotationJob
    from langcomm_data.annotation.merge import add_descriptions
    from langcomm_data.dataset import load_dataset
    from langcomm_data.embedders import check_embedder
    from langcomm_envs.registry import make_game

    env = make_game(env_options.env, env_options.parse_env_config(), situations.NUM_ENVS, seed)
    dataset = load_dataset(source) if source else None
    scheme = situations.get_key_scheme(env, dataset)
    if not chat.model and batch.is_enabled:
        raise typer.BadParameter("--write-requests and --read-responses need --model.")
    if not chat.model and not scheme.is_sentence:
        raise typer.BadParameter(f"{env.name} has no `describe` function, so it needs --model.")
    embedder_options = embedding.resolve_defaults(dataset)
    with output.lock_output() as response_cache:
        counter = situations.SituationCounter(env, scheme, seed)
        if dataset:
            counter.add_dataset(dataset)
        if run:
            from rllib_langcomm.inference.situations import sample_team_keys

            for team_keys in sample_team_keys(run, env, seed):
                counter.add_env_keys(team_keys)
        keys = select_keys(counter, max_situations, chat.model)
        job = None
        if chat.model:
            job = AnnotationJob(
                env,
                scheme,
                keys,
                response_cache,
                chat.model,
                chat.temperature,
                chat.max_tokens,
                for_batch=batch.is_enabled,
            )
            batch.process_files(job)
        if batch.write_requests:
            return
        embedder = embedder_options.make_embedder(server, response_cache)
        if job and job.list_pending():
            chat_model = chat.make_chat_model(server, response_cache)
            chat_model.set_preflight_check(lambda: check_embedder(embedder))
            request_descriptions(job, chat_model, chat)
        descriptions = (
            job.get_descriptions() if job else situations.get_own_descriptions(scheme, keys)
        )
        output.save_dataset(add_descriptions(env, descriptions, chat.model, embedder, dataset))
