"""The methods that the two papers compare with."""

from rllib_langcomm.algorithm import TeamAlgorithm
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.connectors.influence import AddInfluenceReward
from rllib_langcomm.connectors.targets import AddMessageTargets
from rllib_langcomm.losses.alignment import AlignmentLoss
from rllib_langcomm.losses.bottleneck import ComplexityLoss, QuantizationLoss
from rllib_langcomm.losses.policy import MessageEntropyLoss, MessagePolicyLoss
from rllib_langcomm.losses.reconstruction import ReconstructionLoss
from rllib_langcomm.methods.lg_tom import SAMPLED_TOKENS


class NoCommConfig(TeamConfig):
    """GLC's network with no channel."""


class NoComm(TeamAlgorithm):
    """NoComm; see `NoCommConfig`."""

    config_class = NoCommConfig


class IC3NetConfig(TeamConfig):
    """Singh et al., 2019: the mean of teammates' gated hidden states. CommNet with no gate."""

    losses = (MessagePolicyLoss, MessageEntropyLoss)
    defaults = {
        "speaker": "continuous",
        "speak_from": "belief",
        "message_size": 256,
        "listener": "mean",
        "gate": True,
        "message_policy_weight": 1.0,
    }


class IC3Net(TeamAlgorithm):
    """IC3Net; see `IC3NetConfig`."""

    config_class = IC3NetConfig


class LangGroundConfig(TeamConfig):
    """Li et al., 2024: IC3Net, with the message itself aligned to a sentence's embedding."""

    losses = (*IC3NetConfig.losses, AlignmentLoss)
    connectors = (AddMessageTargets,)
    defaults = {**IC3NetConfig.defaults, "language_map": "identity", "language_weight": 0.3}


class LangGround(TeamAlgorithm):
    """LangGround; see `LangGroundConfig`."""

    config_class = LangGroundConfig


class AECommConfig(TeamConfig):
    """Lin et al., 2021: the code of an autoencoder, which no listener's gradient reaches."""

    losses = (ReconstructionLoss,)
    defaults = {
        "speaker": "binary",
        "message_size": 24,
        "differentiable_channel": False,
        # At 1 this loss dominates the shared encoder, and listeners learn to ignore the code.
        "reconstruction_weight": 0.1,
    }


class AEComm(TeamAlgorithm):
    """AEComm; see `AECommConfig`."""

    config_class = AECommConfig


class VQVIBConfig(TeamConfig):
    """Tucker et al., 2022: a quantised latent that trades utility, information and complexity."""

    losses = (ReconstructionLoss, ComplexityLoss, QuantizationLoss)
    defaults = {
        "speaker": "vq_vib",
        "vocabulary_size": 58,
        # With a larger or less regularized latent, the codebook collapses to a few entries.
        "message_size": 4,
        "reconstruction_weight": 0.1,
        "complexity_weight": 0.001,
        "quantization_weight": 0.1,
    }


class VQVIB(TeamAlgorithm):
    """VQVIB; see `VQVIBConfig`."""

    config_class = VQVIBConfig


class ProtoConfig(TeamConfig):
    """Tucker et al., 2021: prototype tokens, trained through a Gumbel-softmax channel."""

    losses = (MessagePolicyLoss, MessageEntropyLoss)
    # With no entropy bonus the vocabulary collapses, and with 0.01 tokens are noise.
    defaults = {"speaker": "prototypes", "speak_from": "belief", "message_entropy_coeff": 0.0003}


class Proto(TeamAlgorithm):
    """Proto; see `ProtoConfig`."""

    config_class = ProtoConfig


class SocialInfluenceConfig(TeamConfig):
    """Jaques et al., 2019: sampled tokens, rewarded for changing the teammates' policies."""

    losses = (MessagePolicyLoss, MessageEntropyLoss)
    connectors = (AddInfluenceReward,)
    defaults = SAMPLED_TOKENS | {"influence": "true_actions", "message_entropy_coeff": 0.01}


class SocialInfluence(TeamAlgorithm):
    """SocialInfluence; see `SocialInfluenceConfig`."""

    config_class = SocialInfluenceConfig


class InfoPGConfig(TeamConfig):
    """Konan et al., 2022: k rounds of exchanging plans within a step, with signed advantages."""

    defaults = {
        "speaker": "continuous",
        "speak_from": "belief",
        "message_size": 64,
        "rounds": 2,
        "listener": "mean",
    }


class InfoPG(TeamAlgorithm):
    """InfoPG; see `InfoPGConfig`."""

    config_class = InfoPGConfig
