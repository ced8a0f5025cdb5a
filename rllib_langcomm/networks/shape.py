"""The specification from which a team's networks are built."""

from dataclasses import dataclass

from rllib_langcomm.networks.actions import CATEGORICAL, Distribution
from rllib_langcomm.settings import Settings


@dataclass(frozen=True)
class TeamShape:
    """A team's dimensions and settings. The field names are stored in checkpoints.

    Args:
        settings: The run's settings.
        observation: The shape of one agent's observation.
        actions: The number of discrete actions, or the size of a continuous action.
        agents: The number of agents.
        shared: Whether all agents use one network.
        distribution: The action distribution.
    """

    settings: Settings
    observation: tuple[int, ...]
    actions: int
    agents: int
    shared: bool
    distribution: Distribution = CATEGORICAL

    @property
    def critics(self) -> int:
        """The number of critics: 2 if a gate or token is trained by policy gradient, else 1."""
        return 1 + self.settings.is_on("message_policy_weight")
