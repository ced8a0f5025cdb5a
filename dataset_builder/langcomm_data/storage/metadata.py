"""The metadata of a dataset file. The field names are the stored JSON keys."""

from typing import Any, Literal

from pydantic import BaseModel

FORMAT_VERSION = 1

DatasetSource = Literal["scripted", "llm", "imported"]


class TeamResults(BaseModel, frozen=True):
    """The episode statistics of the team that generated the dataset."""

    episodes: int
    episode_len_mean: float
    episode_return_mean: float
    """Summed over agents."""
    success_rate: float | None
    metrics: dict[str, float] = {}
    """The means of the env-specific metrics."""


class ChatUsage(BaseModel):
    """Reply and token counts, including cached replies from earlier runs."""

    replies: int = 0
    invalid_replies: int = 0
    prompt_tokens: int | None = None
    """None if the server reported no usage."""
    completion_tokens: int | None = None
    temperature: float | None
    """None if the server rejected the parameter and used its default."""
    temperature_refused: bool = False

    def add_reply(self, prompt_tokens: int, completion_tokens: int) -> None:
        """Counts one reply. Both counts are 0 if the server did not report them."""
        self.replies += 1
        if prompt_tokens or completion_tokens:
            self.prompt_tokens = (self.prompt_tokens or 0) + prompt_tokens
            self.completion_tokens = (self.completion_tokens or 0) + completion_tokens

    @property
    def total_tokens(self) -> int:
        """0 if the server reported no usage."""
        return (self.prompt_tokens or 0) + (self.completion_tokens or 0)


class Coverage(BaseModel, frozen=True):
    """The fractions of a random policy's turns that have a sentence in the dataset."""

    key: float
    key_and_action: float


class SituationCounts(BaseModel, frozen=True):
    """Numbers of distinct keys."""

    total: int
    covered: int
    """Those with any sentence."""
    described: int


class SituationCoverage(BaseModel, frozen=True):
    all: SituationCounts
    salient: SituationCounts | None
    """The keys in which every nullable field has a value; None if no field is nullable."""
    exhaustive: bool
    """Whether the totals count all of the env's keys, or only the sampled and stored ones."""


class Annotation(BaseModel, frozen=True):
    """The descriptions that one run of `annotate` appended."""

    model: str | None
    """None if the env's `describe` function wrote them."""
    situations: int
    rows: int

    @property
    def source(self) -> DatasetSource:
        return "llm" if self.model else "scripted"


class DatasetInfo(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    game: str
    """The env's name."""
    settings: dict[str, Any]
    source: DatasetSource
    model: str | None = None
    embedder: str
    key_fields: tuple[str, ...]
    """The fields of the lookup key. An imported table may have fewer than its env."""
    presence_fields: dict[str, str] = {}
    """Maps each boolean key field to the env's key field whose non-nullness it indicates."""
    seed: int | None = None
    results: TeamResults | None = None
    chat: ChatUsage | None = None
    coverage: Coverage | None = None
    situations: SituationCoverage | None = None
    annotations: tuple[Annotation, ...] = ()
    """These cover the last rows, in order; `source` and `model` cover the first rows."""

    @property
    def description_source(self) -> DatasetSource:
        """The source of the latest descriptions."""
        return self.annotations[-1].source if self.annotations else self.source

    def format_source(self) -> str:
        """States who wrote the rows, as in "imported; added descriptions: model-written (M)"."""
        origin = _format_author(self.source, self.model)
        authors = dict.fromkeys(
            _format_author(annotation.source, annotation.model) for annotation in self.annotations
        )
        if authors.keys() <= {origin}:
            return origin
        return f"{origin}; added descriptions: {', '.join(authors)}"


def _format_author(source: DatasetSource, model: str | None) -> str:
    label = "model-written" if source == "llm" else source
    return f"{label} ({model})" if model else label
