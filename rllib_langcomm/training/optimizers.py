"""The optimizers that `optimizer_name` selects."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, override

import torch
from torch import Tensor, nn

from rllib_langcomm.networks.precision import get_matmul_dtype
from rllib_langcomm.settings import Settings
from rllib_langcomm.utils.devices import is_host

MAX_PADDED_DIM = 512
"""On a device, Muon pads the matrices up to this size to one shape, and the others to another."""

# The warm-up iteration, and training that cannot be captured, use the same optimizers.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with each matrix's update made nearly orthogonal (Jordan et al., 2024).

    `torch.optim.Muon` does this in bfloat16 alone, which many CPUs only emulate. Updates are scaled
    to the size of Adam's, so that one learning rate serves both.
    """

    momentum = 0.9
    newton_schulz = (3.4445, -4.7750, 2.0315)
    iterations = 4
    update_rms = 0.2

    def __init__(
        self, matrices: Iterable[Tensor], weight_decay: float = 0.0, bfloat16: bool = False
    ) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self.bfloat16 = bfloat16

    @torch.no_grad()
    @override
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (matrices := [matrix for matrix in group["params"] if matrix.grad is not None]):
                continue
            directions, lr = self._update_momentum(matrices), group["lr"]
            if group["weight_decay"]:
                for matrix in matrices:
                    matrix.mul_(1 - lr * group["weight_decay"])
            is_on_host = is_host(matrices[0].device)
            pairs_by_size = defaultdict(list)
            for matrix, direction in zip(matrices, directions, strict=True):
                size = matrix.shape if is_on_host else max(matrix.shape) > MAX_PADDED_DIM
                pairs_by_size[size].append((matrix, direction))
            apply_updates = self._apply_stacked if is_on_host else self._apply_padded
            for pairs in pairs_by_size.values():
                group_matrices, group_directions = zip(*pairs, strict=True)
                apply_updates(group_matrices, group_directions, lr)

    def _update_momentum(self, matrices: list[Any]) -> Sequence[Tensor]:
        """Updates the momentum, and returns Nesterov's directions."""
        for matrix in matrices:
            if not self.state[matrix]:
                self.state[matrix]["average"] = torch.zeros_like(matrix)
        averages = [self.state[matrix]["average"] for matrix in matrices]
        gradients = [matrix.grad for matrix in matrices]
        torch._foreach_lerp_(averages, gradients, 1 - self.momentum)
        return torch._foreach_lerp(gradients, averages, self.momentum)

    def _apply_stacked(
        self, matrices: Sequence[Tensor], directions: Sequence[Tensor], lr: Any
    ) -> None:
        """Updates matrices of one shape."""
        updates = self._orthogonalize(torch.stack(list(directions)))
        for matrix, update in zip(matrices, updates, strict=True):
            matrix.sub_(update, alpha=lr * self.update_rms * max(matrix.shape) ** 0.5)

    def _apply_padded(
        self, matrices: Sequence[Tensor], directions: Sequence[Tensor], lr: Any
    ) -> None:
        """Updates matrices of any shapes with few kernels. Zero padding changes no result."""
        # Multiples of 8 suit the tensor cores.
        shape = [(max(select(m.shape) for m in matrices) + 7) // 8 * 8 for select in (min, max)]
        padded = matrices[0].new_zeros(len(matrices), *shape)
        for slot, direction in zip(padded, directions, strict=True):
            _view_unpadded(slot, direction.shape).copy_(direction)
        for matrix, update in zip(matrices, self._orthogonalize(padded) * lr, strict=True):
            scale = self.update_rms * max(matrix.shape) ** 0.5
            matrix.sub_(_view_unpadded(update, matrix.shape), alpha=scale)

    def _orthogonalize(self, updates: Tensor) -> Tensor:
        a, b, c = self.newton_schulz
        is_tall = updates.shape[1] > updates.shape[2]
        dtype = get_matmul_dtype(updates, min(updates.shape[1:]), self.bfloat16)
        x = updates.div_(updates.norm(dim=(1, 2), keepdim=True) + 1e-12).to(dtype)
        for _ in range(self.iterations):
            gram = x.mT @ x if is_tall else x @ x.mT
            polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
            x = torch.baddbmm(x, *((x, polynomial) if is_tall else (polynomial, x)), beta=a)
        return x.to(updates.dtype)


def _view_unpadded(padded: Tensor, shape: torch.Size) -> Tensor:
    """Returns the corner of a wide matrix that holds a matrix of `shape`, transposed if tall."""
    return (padded.T if shape[0] > shape[1] else padded)[: shape[0], : shape[1]]


def set_learning_rate(optimizer: torch.optim.Optimizer, lr: float) -> None:
    """Sets the rate; on a device in a tensor, since a CUDA graph would freeze a number."""
    for group in optimizer.param_groups:
        device = group["params"][0].device
        group["capturable"] = device.type == "cuda"
        if is_host(device):
            group["lr"] = lr
        elif torch.is_tensor(group["lr"]):
            group["lr"].fill_(lr)
        else:
            group["lr"] = torch.full((), lr, device=device)


def build_optimizers(settings: Settings, module: nn.Module) -> dict[str, torch.optim.Optimizer]:
    """Returns optimizers, by name, that partition the parameters of `module`."""
    name = settings.optimizer_name
    if name == "rmsprop":
        return {name: torch.optim.RMSprop(module.parameters(), alpha=0.97, eps=1e-6, foreach=True)}
    optimizers: dict[str, torch.optim.Optimizer] = {}
    adam_parameters: dict[Tensor, None] = dict.fromkeys(module.parameters())
    if name == "muon":
        # Narrow layers are output heads, whose rows need independent step sizes.
        layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
        matrices = [layer.weight for layer in layers if layer.out_features >= 16]
        if matrices:
            optimizers[name] = Muon(matrices, settings.weight_decay, settings.bfloat16)
        for matrix in matrices:
            del adam_parameters[matrix]
    return optimizers | {"adam": torch.optim.Adam(list(adam_parameters), eps=1e-6, fused=True)}


def adapt_optimizer_states(
    saved: Mapping[str, Any], optimizers: Mapping[str, torch.optim.Optimizer]
) -> dict[str, Any]:
    """Returns one module's saved optimizer states, with the hyperparameters of `optimizers`.

    torch would restore the saved `weight_decay`. After a change of `optimizer_name` the result is
    empty, so the optimizers start without moments.
    """
    if saved.keys() != optimizers.keys():
        return {}
    states = {}
    for name, optimizer in optimizers.items():
        state = saved[name]["state"]
        pairs = zip(optimizer.param_groups, state["param_groups"], strict=True)
        # The learner sets `lr` before each update.
        groups = [group | {key: old[key] for key in ("params", "lr")} for group, old in pairs]
        states[name] = saved[name] | {"state": state | {"param_groups": groups}}
    return states
