"""The progress bar of the commands that call a chat model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, override

if TYPE_CHECKING:
    from langcomm_data.llm.chat import ChatModel


class _UsageLabel:
    """Formats the chat model's current usage each time that the progress bar refreshes."""

    def __init__(self, chat_model: ChatModel) -> None:
        self._chat_model = chat_model

    @override
    def __str__(self) -> str:
        usage = self._chat_model.usage
        tokens = f", {usage.total_tokens:,} tokens" if usage.total_tokens else ""
        return f"{usage.replies:,} replies, {usage.invalid_replies:,} invalid{tokens}"


@contextmanager
def show_progress(
    label: str, total: int, chat_model: ChatModel | None
) -> Iterator[Callable[[], None]]:
    """Shows a progress bar on stderr, and yields the callback for a completed item."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn(label),
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[usage]}"),
        console=Console(stderr=True),
        refresh_per_second=4,
    ) as progress:
        usage_label = _UsageLabel(chat_model) if chat_model else ""
        task = progress.add_task("", total=total, usage=usage_label)
        yield lambda: progress.advance(task)
