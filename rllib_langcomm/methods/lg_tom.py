"""LG-ToM: sampled tokens, rewarded for moving a language-grounded model of teammates' beliefs."""

from rllib_langcomm.algorithm import TeamAlgorithm
from rllib_langcomm.config import TeamConfig
from rllib_langcomm.connectors.influence import AddInfluenceReward
from rllib_langcomm.connectors.targets import AddBeliefTargets, AddTokenTargets
from rllib_langcomm.losses.policy import MessageEntropyLoss, MessagePolicyLoss
from rllib_langcomm.losses.theory_of_mind import BeliefPredictionLoss, TokenGroundingLoss

SAMPLED_TOKENS = {
    "speaker": "prototypes",
    "speak_from": "belief",
    "gate": True,
    "differentiable_channel": False,
    "message_policy_weight": 1.0,
    "influence_weight": 0.1,
}


class LGToMConfig(TeamConfig):
    """Configures LG-ToM: tokens grounded in described beliefs, and a theory-of-mind model.

    Example:
        LGToMConfig().environment("usar").training(vocabulary_size=16).build_algo()
    """

    losses = (MessagePolicyLoss, MessageEntropyLoss, TokenGroundingLoss, BeliefPredictionLoss)
    connectors = (AddBeliefTargets, AddTokenTargets, AddInfluenceReward)
    defaults = SAMPLED_TOKENS | {"language_weight": 1.0, "tom_weight": 1.0, "language_dim": 64}


class LGToM(TeamAlgorithm):
    """LG-ToM; see `LGToMConfig`."""

    config_class = LGToMConfig
