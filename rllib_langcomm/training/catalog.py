"""Assembles a method's components for one run, and rejects invalid combinations."""

from collections.abc import Sequence

from langcomm_data.dataset import Dataset
from langcomm_data.storage.texts import TextColumn
from langcomm_envs.errors import InputError
from rllib_langcomm import columns as col
from rllib_langcomm.connectors.advantages import GeneralAdvantageEstimation
from rllib_langcomm.connectors.base import RecordConnector
from rllib_langcomm.connectors.lookup_indices import AddBeliefLookupIndices, AddMessageLookupIndices
from rllib_langcomm.connectors.rewards import AddTrainingRewards
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.losses.policy import EntropyLoss, PolicyLoss, ValueLoss
from rllib_langcomm.losses.term import LossTerm
from rllib_langcomm.networks.actions import CATEGORICAL, GAUSSIAN
from rllib_langcomm.networks.shape import TeamShape
from rllib_langcomm.networks.team import Team
from rllib_langcomm.settings import Settings


class TeamCatalog:
    """The loss terms whose weight is ever above 0, with the heads and connectors that they need."""

    def __init__(
        self,
        context: RunContext,
        losses: Sequence[type[LossTerm]],
        connectors: Sequence[type[RecordConnector]],
    ) -> None:
        self.context = context
        settings, env = context.settings, context.env
        _check_settings(settings)
        distribution = GAUSSIAN if env.continuous else CATEGORICAL
        terms = [
            PolicyLoss(settings, distribution),
            ValueLoss(settings),
            EntropyLoss(settings, distribution),
        ]
        terms += [term(settings) for term in losses]
        self.terms = [term for term in terms if term.is_on]
        self.heads = tuple(dict.fromkeys(head for term in self.terms for head in term.heads))
        required_columns = {name for term in self.terms for name in term.reads}
        self.connectors: list[RecordConnector] = []
        connector_classes: list[type[RecordConnector]] = [
            AddTrainingRewards,
            AddMessageLookupIndices,
            AddBeliefLookupIndices,
        ]
        connector_classes += [*connectors, GeneralAdvantageEstimation]
        for connector_class in reversed(connector_classes):
            if connector_class.writes & required_columns:
                self.connectors.insert(0, connector_class(context))
                required_columns |= self.connectors[0].reads
        self.shape = TeamShape(
            settings,
            observation=env.observation_space.shape,
            actions=env.action_dim,
            agents=len(env.agents),
            shared=env.cooperative if settings.share_weights is None else settings.share_weights,
            distribution=distribution,
        )

    @property
    def text_columns(self) -> list[TextColumn]:
        """The columns of the dataset that the run needs."""
        return sorted({connector.text for connector in self.connectors if connector.text})

    def check_dataset(self) -> None:
        """Loads the dataset, if the run needs one, and rejects one that does not match."""
        for column in self.text_columns:
            self.context.require_column(column)

    def attach_dataset(self, content: bytes | None = None) -> bytes | None:
        """Uses `content`, a dataset file, or else the configured dataset, and validates it.

        Returns:
            The content to pass to this method in other processes, which may not have the file.
            None if the run needs no dataset.
        """
        if not self.text_columns:
            return None
        if content is not None:
            self.context.dataset = Dataset.from_bytes(content)
        self.check_dataset()
        return content or self.context.dataset.to_bytes()

    def build_team(self) -> Team:
        return Team(self.shape, self.heads)

    def check_columns(self, team: Team) -> None:
        """Rejects a component that reads a column which no earlier component writes."""
        available_columns = set(col.RECORDED | col.COMPUTED | team.agents[0].speaker.writes)
        if self.shape.settings.rounds:
            available_columns.discard(col.HEARD)

        def check_available(part: str, reads: frozenset[str]) -> None:
            if missing := sorted(reads - available_columns):
                raise InputError(
                    f"{part} needs `{missing[0]}`, which nothing provides with "
                    f"`speaker: {self.shape.settings.speaker}` and these settings. "
                    + _HINTS.get(missing[0], "Change the speaker, or set that weight to 0.")
                )

        for term in self.terms:
            for head in term.heads:
                check_available(f"The {term.name} loss (`{term.weight}`)", head.reads)
                available_columns.add(head.writes)
        for connector in self.connectors:
            check_available(f"The {type(connector).__name__} connector", connector.reads)
            available_columns |= connector.writes
        for term in self.terms:
            check_available(f"The {term.name} loss (`{term.weight}`)", term.reads)


_HINTS = {
    col.PREDICTED_BELIEFS: "Raise `tom_weight`, change `influence`, or set its weight to 0.",
    col.TOKENS: "Use `speaker: prototypes`, or set `influence_weight` and `tom_weight` to 0.",
    col.CHOICE_LOG_POLICY: "Set `gate: true`, or set that weight to 0.",
}


def _check_settings(settings: Settings) -> None:
    policy_loss, speaker = settings.policy_loss, settings.speaker
    has_message_policy = settings.is_on("message_policy_weight")
    if policy_loss != "ppo" and settings.num_epochs > 1:
        raise InputError(
            f"`policy_loss: {policy_loss}` has no off-policy correction, so it requires "
            f"`num_epochs: 1`, got {settings.num_epochs}."
        )
    if policy_loss == "reinforce" and settings.lambda_ != 1:
        raise InputError(
            f"`policy_loss: reinforce` requires `lambda: 1`, got {settings.lambda_}. "
            "For GAE, use `a2c`."
        )
    if settings.gate and speaker in ("none", "binary", "vq_vib"):
        raise InputError(
            f"`gate` requires a `continuous` or `prototypes` speaker, got `{speaker}`."
        )
    if settings.gate and speaker == "continuous" and not has_message_policy:
        raise InputError(
            "The `gate` of a `continuous` speaker requires `message_policy_weight` > 0, got 0."
        )
    if settings.influence_weight > 0 and not has_message_policy:
        raise InputError(
            f"`influence_weight`={settings.influence_weight:g} requires "
            "`message_policy_weight` > 0, got 0."
        )
    channel = (speaker, settings.speak_from, settings.differentiable_channel, settings.gate)
    if settings.rounds > 0 and channel != ("continuous", "belief", True, False):
        raise InputError(
            f"`rounds`={settings.rounds} requires `speaker: continuous`, `speak_from: belief`, "
            "`differentiable_channel` and no `gate`."
        )
