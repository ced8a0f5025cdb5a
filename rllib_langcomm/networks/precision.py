"""Selects bfloat16 (CPU) or TF32 (GPU) for matmuls. Weights, states and losses stay in float32."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor

MIN_BFLOAT16_DIM = 128
"""For smaller matrices, the dtype conversions cost as much time as bfloat16 saves."""


def get_matmul_dtype(inputs: Tensor, matrix_dim: int, allow_bfloat16: bool) -> torch.dtype:
    """Returns the dtype in which to multiply `inputs` by a matrix of size `matrix_dim`."""
    is_eligible = allow_bfloat16 and matrix_dim >= MIN_BFLOAT16_DIM and inputs.is_cpu
    # A CPU without this instruction set emulates bfloat16, which is slower than float32.
    use_bfloat16 = is_eligible and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if use_bfloat16 else inputs.dtype


def apply_autocast(
    dtype: torch.dtype, layers: Callable[[Tensor], Tensor], inputs: Tensor
) -> Tensor:
    """Computes `layers(inputs)` under autocast to `dtype`, and returns it in `inputs.dtype`."""
    if dtype == inputs.dtype:
        return layers(inputs)
    with torch.autocast("cpu", dtype):
        return layers(inputs).to(inputs.dtype)


@contextmanager
def use_tf32(enabled: bool) -> Iterator[None]:
    """Sets whether CUDA's float32 matmuls, in all threads, round their inputs to TF32."""
    matmul = torch.backends.cuda.matmul
    previous, matmul.fp32_precision = matmul.fp32_precision, "tf32" if enabled else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = previous


def use_exact_matmuls(device: torch.device) -> AbstractContextManager[None]:
    """Disables TF32 for the layers that compute a message, so that it replays as it was sent."""
    return use_tf32(False) if device.type == "cuda" else nullcontext()
