"""`langcomm play`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from langcomm_data import defaults
from langcomm_data.llm.errors import CollectionPausedError
from rllib_langcomm.checkpoints.discovery import find_checkpoints
from rllib_langcomm.cli.errors import EXIT_PAUSED, print_note
from rllib_langcomm.cli.interrupts import handle_interrupt_gracefully
from rllib_langcomm.cli.json_output import print_metrics_json
from rllib_langcomm.cli.llm_options import ChatOptions, ServerOptions
from rllib_langcomm.cli.options import (
    JsonOption,
    MuteOption,
    RunArgument,
    SeedOption,
    expand_option_groups,
    make_count_option,
)
from rllib_langcomm.cli.trial_table import format_trial_table
from rllib_langcomm.cli.trials import (
    find_single_checkpoint,
    load_team_quietly,
    parse_agent_index,
    print_trial_notes,
)
from rllib_langcomm.utils.terminal import escape_control_characters

if TYPE_CHECKING:
    from langcomm_data.llm.chat import ChatModel
    from langcomm_data.llm.response_cache import ResponseCache
    from rllib_langcomm.inference.mixed_teams import Teammate


class TeammateKind(StrEnum):
    SCRIPTED = "scripted"
    LLM = "llm"
    HUMAN = "human"


@dataclass(frozen=True)
class PlayOptions:
    """The teammate, the episodes and the output of `langcomm play`."""

    teammate: Annotated[
        TeammateKind | None, typer.Option(help="The type of player that replaces one agent.")
    ] = None
    agent: Annotated[
        str | None, typer.Option(help="That agent's name or index; by default round-robin.")
    ] = None
    episodes: Annotated[int, make_count_option("Episodes per trial.", 1, defaults.MAX_EPISODES)] = 1
    seed: SeedOption = 0
    mute: MuteOption = False
    watch: Annotated[bool, typer.Option("--watch", help="Print every episode's steps.")] = False
    as_json: JsonOption = False
    journal: Annotated[
        Path | None, typer.Option(help="Cache the server's replies in this file, to resume from.")
    ] = None

    def __post_init__(self) -> None:
        if self.agent is not None and self.teammate is None:
            raise typer.BadParameter("--agent requires --teammate.")
        if self.watch and self.teammate is TeammateKind.HUMAN:
            raise typer.BadParameter("--watch would reveal the full state to --teammate human.")

    @property
    def prints_steps(self) -> bool:
        is_human = self.teammate is TeammateKind.HUMAN
        return self.watch or (self.episodes == 1 and not self.as_json and not is_human)

    def print_text(self, text: str, end: str = "\n") -> None:
        """Prints to stdout, or to stderr if stdout is reserved for JSON."""
        stream = sys.stderr if self.as_json else sys.stdout
        print(escape_control_characters(text), end=end, file=stream, flush=True)

    def read_input(self, prompt: str) -> str:
        self.print_text(prompt, end="")
        return input()


@expand_option_groups
def play_run(
    run: RunArgument, options: PlayOptions, chat: ChatOptions, server: ServerOptions
) -> None:
    """Run a team with its messages translated to English, optionally with a text teammate.

    A single episode is printed step by step, except with --teammate human.
    """
    if (options.teammate is TeammateKind.LLM) != bool(chat.model):
        raise typer.BadParameter("--teammate llm needs --model, and no other teammate takes one.")
    is_human = options.teammate is TeammateKind.HUMAN
    checkpoints = [find_single_checkpoint(run)] if is_human else find_checkpoints(run)
    print_trial_notes(run, checkpoints)
    try:
        trial_metrics = _run_trials(checkpoints, options, chat, server)
    except CollectionPausedError as error:
        if options.journal:
            raise
        print_note(f"{error}\nAdd --journal FILE to make a run resumable.")
        raise typer.Exit(EXIT_PAUSED) from None
    if options.as_json:
        print_metrics_json(checkpoints, trial_metrics)
    else:
        _print_metric_tables(checkpoints, trial_metrics, options)
        if len(checkpoints) > 1:
            metrics_by_path = dict(zip(checkpoints, trial_metrics, strict=True))
            options.print_text(f"\n{format_trial_table(run, metrics_by_path)}")


def _run_trials(
    checkpoints: list[Path], options: PlayOptions, chat: ChatOptions, server: ServerOptions
) -> list[dict[str, Any]]:
    from langcomm_data.llm.response_cache import ResponseCache
    from langcomm_data.storage.files import prepare_output

    if options.journal:
        prepare_output(options.journal, force=True)
    teams = [load_team_quietly(path) for path in checkpoints]
    # These import RLlib, so they follow the quiet import in `load_team_quietly`.
    from rllib_langcomm.inference.mixed_teams import evaluate_mixed_team
    from rllib_langcomm.inference.sentence_encoder import SentenceEncoder

    response_cache = ResponseCache(options.journal)
    # Typed text goes only to a server that the user specified.
    make_client = partial(
        server.make_embedding_client, allow_default_url=options.teammate is not TeammateKind.HUMAN
    )
    make_encoder = partial(SentenceEncoder, make_client=make_client, response_cache=response_cache)
    print_step = options.print_text if options.prints_steps else None
    trial_metrics = []
    with _open_teammate(options, chat, server, response_cache) as teammate:
        for trained in teams:
            if print_step and len(teams) > 1:
                print_step(f"\n{trained.path}:")
            if teammate and options.agent is not None:
                teammate = replace(teammate, agent_index=parse_agent_index(trained, options.agent))
            metrics = evaluate_mixed_team(
                trained,
                teammate,
                options.episodes,
                options.seed,
                options.mute,
                print_step,
                make_encoder,
            )
            trial_metrics.append(metrics | {"env_steps": trained.description.env_steps})
    return trial_metrics


@contextmanager
def _open_teammate(
    options: PlayOptions, chat: ChatOptions, server: ServerOptions, response_cache: ResponseCache
) -> Iterator[Teammate | None]:
    from concurrent.futures import ThreadPoolExecutor

    from langcomm_data.llm.human import HumanPlayer
    from langcomm_data.llm.player import ModelPlayer
    from rllib_langcomm.inference.mixed_teams import Teammate, make_scripted_player

    match options.teammate:
        case None:
            yield None
        case TeammateKind.SCRIPTED:
            yield Teammate(make_scripted_player)
        case TeammateKind.HUMAN:
            yield Teammate(
                lambda env, *_: HumanPlayer(env, options.read_input, options.print_text),
                max_parallel_episodes=1,
            )
        case TeammateKind.LLM:
            chat_model = chat.make_chat_model(server, response_cache)
            with ExitStack() as stack:
                stack.callback(_print_usage, chat_model)
                stack.enter_context(handle_interrupt_gracefully())
                executor = stack.enter_context(ThreadPoolExecutor(chat.concurrency))
                stack.callback(chat_model.stop_requests)
                yield Teammate(
                    lambda env, _, episode_index, __: ModelPlayer(
                        env, chat_model, episode_index, chat.memory, chat.corrections
                    ),
                    map_function=executor.map,
                )


def _print_usage(chat_model: ChatModel) -> None:
    """Reports invalid replies, which fall back to the idle action and do not show in metrics."""
    usage = chat_model.usage
    print_note(f"Model replies: {usage.replies:,}, {usage.invalid_replies:,} invalid.")


def _print_metric_tables(
    checkpoints: list[Path], trial_metrics: list[dict[str, Any]], options: PlayOptions
) -> None:
    from rllib_langcomm.analysis.formatting import format_metrics

    conditions = f"{options.episodes:,} episode" + "s" * (options.episodes > 1)
    conditions += f" with one {options.teammate} teammate" if options.teammate else ""
    conditions += ", with teammates' messages dropped" if options.mute else ""
    for path, metrics in zip(checkpoints, trial_metrics, strict=True):
        options.print_text(f"{path}, on {conditions}:\n{format_metrics(metrics)}")
