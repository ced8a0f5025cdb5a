"""Emulates `torch.cuda.CUDAGraph` on a CPU, so that capture is testable without a GPU."""

from contextlib import ExitStack
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
INDEXING_OPERATORS = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
HOST_READ_METHODS = ("numpy", "tolist", "__array__")
"""These read a tensor's memory without dispatching an operator."""


class CaptureError(RuntimeError):
    """The recorded code does something that a CUDA graph cannot capture."""


def check_capturable(operator, args):
    if operator.overloadpacket is aten.lift_fresh:
        raise CaptureError(f"{operator} copies host data to the device.")
    if operator.overloadpacket in INDEXING_OPERATORS:
        if any(index is not None and index.dtype == torch.bool for index in args[1]):
            raise CaptureError(f"{operator} with a boolean index has a dynamic shape.")
    elif torch.Tag.dynamic_output_shape in operator.tags:
        raise CaptureError(f"{operator} has a dynamic output shape.")
    elif torch.Tag.data_dependent_output in operator.tags:
        raise CaptureError(f"{operator} synchronizes with the host.")


def reject_host_read(*args, **kwargs):
    raise CaptureError(f"One of {HOST_READ_METHODS} reads a tensor on the host.")


class ReplayGraph:
    """`with graph:` records operators, and `replay` reruns them on the same tensors.

    As in a CUDA graph, a replay runs no Python: a Python scalar keeps its recorded value, and an
    attribute that was rebound is not updated. Unlike CUDA capture, recording also executes.
    """

    def __init__(self):
        self._calls = []
        self._contexts = ExitStack()

    def __enter__(self):
        for name in HOST_READ_METHODS:
            self._contexts.enter_context(patch.object(torch.Tensor, name, reject_host_read))
        self._contexts.enter_context(_Recorder(self._calls))
        return self

    def __exit__(self, *exception_info):
        self._contexts.close()

    @property
    def operator_count(self):
        """The number of recorded operators, excluding views: about one kernel launch each."""
        return len(self._calls)

    @torch.inference_mode()
    def replay(self):
        for operator, args, kwargs, buffers in self._calls:
            results = tree_leaves(operator(*args, **kwargs))
            for buffer, result in zip(buffers, results, strict=True):
                if torch.is_tensor(buffer) and buffer.data_ptr() != result.data_ptr():
                    buffer.copy_(result)


class _Recorder(TorchDispatchMode):
    def __init__(self, calls):
        super().__init__()
        self._calls = calls

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        check_capturable(operator, args)
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        if not operator.is_view and operator.namespace != "profiler":
            self._calls.append((operator, args, kwargs, tree_leaves(result)))
        return result
