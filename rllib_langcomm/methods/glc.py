"""GLC: an autoencoder's binary messages, grounded in language and made consistent by contrast."""

from rllib_langcomm.algorithm import TeamAlgorithm
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.connectors.neighbours import AddContrastivePositiveMask
from rllib_langcomm.connectors.rehearsal import SampleObservationReplay
from rllib_langcomm.connectors.targets import AddMessageTargets
from rllib_langcomm.losses.alignment import AlignmentLoss, RehearsalLoss
from rllib_langcomm.losses.contrastive import ContrastiveLoss
from rllib_langcomm.losses.reconstruction import ReconstructionLoss


class GLCConfig(TeamConfig):
    """Configures GLC: binary codes of the observation, aligned with sentence embeddings.

    Example:
        GLCConfig().environment("usar").training(message_size=8).build_algo()
    """

    losses = (
        AlignmentLoss,
        ReconstructionLoss,
        ContrastiveLoss,
        RehearsalLoss,
    )  # equation 5, and rehearsal
    connectors = (AddMessageTargets, AddContrastivePositiveMask, SampleObservationReplay)
    defaults = {
        "speaker": "binary",
        "language_weight": 0.5,
        # Section 4.5: explore, then compress.
        "reconstruction_weight": [(0, 0.01), (1_000_000, 0.1)],
        # At the paper's 0.1, teammates' messages are pulled together until they mistranslate.
        "contrastive_weight": 0.01,
    }


class GLC(TeamAlgorithm):
    """GLC; see `GLCConfig`."""

    config_class = GLCConfig
