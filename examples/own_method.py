"""A custom method: GLC with an extra loss that moves each bit's frequency towards 0.5.

python examples/own_method.py
"""

from collections.abc import Mapping
from typing import Any, override

from torch import Tensor

from rllib_langcomm import columns as col
from rllib_langcomm.algorithm import TeamAlgorithm
from rllib_langcomm.losses.term import LossTerm
from rllib_langcomm.methods.glc import GLCConfig
from rllib_langcomm.settings import Schedule, Settings


class BalanceSettings(Settings):
    balance_weight: Schedule = 0.1


class Balance(LossTerm):
    name, weight = "balance", "balance_weight"
    reads = frozenset({col.CODES})
    capturable = True  # Its shapes are static, so a CUDA graph can replay it.

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        codes, mask = batch[col.CODES].dense(), batch[col.MASK].unsqueeze(-1)
        return ((codes * mask).sum((0, 1, 2)) / mask.sum()).square().mean()


class BalancedGLCConfig(GLCConfig):
    settings_class = BalanceSettings
    losses = (*GLCConfig.losses, Balance)


class BalancedGLC(TeamAlgorithm):
    config_class = BalancedGLCConfig


def main() -> dict[str, Any]:
    config = BalancedGLCConfig().environment("signal").debugging(seed=0)
    algorithm = config.training(hidden_size=32, lr=0.01, balance_weight=1.0).build_algo()
    for _ in range(12):
        result = algorithm.train()
        success_rate = result["env_runners"]["success_rate"]
        balance_loss = result["learners"]["default_policy"]["balance_loss"]
        print(f"success {success_rate:.2f}, balance loss {balance_loss:.3f}")
    algorithm.stop()
    return result


if __name__ == "__main__":
    main()
