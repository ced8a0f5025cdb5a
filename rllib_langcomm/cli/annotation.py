"""The annotation steps that `dataset annotate` and `dataset collect` share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from langcomm_data import defaults
from rllib_langcomm.cli.errors import print_note
from rllib_langcomm.cli.interrupts import handle_interrupt_gracefully
from rllib_langcomm.cli.llm_options import ModelOptions
from rllib_langcomm.cli.options import make_count_option
from rllib_langcomm.cli.progress import show_progress

if TYPE_CHECKING:
    from langcomm_data.annotation.job import AnnotationJob
    from langcomm_data.annotation.situations import SituationCounter
    from langcomm_data.llm.chat import ChatModel
    from langcomm_data.storage.keys import Key

_MAX_PRINTED_PROBLEMS = 10

MaxSituationsOption = Annotated[
    int | None,
    make_count_option(
        "Describe only the N most frequent situations; by default "
        f"{defaults.MAX_SITUATIONS:,} with a model, and all with `describe`.",
        minimum=1,
    ),
]


def get_situation_limit(max_situations: int | None, model: str | None) -> int | None:
    return max_situations or (defaults.MAX_SITUATIONS if model else None)


def select_keys(
    counter: SituationCounter, max_situations: int | None, model: str | None
) -> list[Key]:
    """Returns the most frequent keys that need a description, and prints their count."""
    all_keys = counter.list_keys()
    keys = all_keys[: get_situation_limit(max_situations, model)]
    note = f"{len(all_keys):,} situations need a description."
    if len(keys) < len(all_keys):
        note += f" --max-situations selects the {len(keys):,} most frequent."
    print_note(note)
    return keys


def request_descriptions(job: AnnotationJob, chat_model: ChatModel, chat: ModelOptions) -> None:
    """Sends the pending requests, and prints the situations that got no valid reply."""
    from langcomm_data.annotation.server import send_requests

    with (
        show_progress("Situations", len(job.list_pending()), chat_model) as advance_progress,
        handle_interrupt_gracefully(),
    ):
        problems = send_requests(
            job, chat_model, chat.concurrency, chat.corrections, advance_progress
        )
    if problems:
        print_note(
            f"Warning: {len(problems):,} of {len(job.requests):,} situations have no description."
            f"\n{format_problems(problems)}"
        )


def format_problems(problems: Sequence[str]) -> str:
    lines = list(problems[:_MAX_PRINTED_PROBLEMS])
    if omitted_count := len(problems) - len(lines):
        lines.append(f"And {omitted_count:,} more.")
    return "\n".join(lines)
