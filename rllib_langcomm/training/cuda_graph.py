"""Replays a function as a CUDA graph."""

import gc
import threading
from collections.abc import Callable
from typing import Protocol

import torch

LAUNCH_LOCK = threading.Lock()
"""Algorithms in the threads of one process share CUDA's default generator and the TF32 flag."""


class Graph(Protocol):
    def replay(self) -> None: ...


def capture_graph[T](function: Callable[[], T], generator: torch.Generator) -> tuple[Graph, T]:
    """Captures `function` on the current stream, runs it once, and returns its outputs too."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    graph.register_generator_state(generator)
    # A garbage collection that frees another graph would invalidate the capture.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = function()
    finally:
        if was_collecting:
            gc.enable()
    graph.replay()
    return graph, outputs


class GraphedFunction[T]:
    """Runs `function` once per call: first eagerly, and from then on as a graph.

    The eager call creates the state that is built on first use, such as an optimizer's moments.
    Each later call overwrites the output tensors of the previous one.

    Args:
        function: It must keep its state in tensors that it updates in place.
        generator: The generator that `function` uses beside the device's default one.
    """

    def __init__(self, function: Callable[[], T], generator: torch.Generator) -> None:
        self._function, self._generator = function, generator
        self._is_warm = False
        self._graph: Graph | None = None

    def __call__(self) -> T:
        with LAUNCH_LOCK:
            if not self._is_warm:
                self._outputs, self._is_warm = self._function(), True
            elif self._graph is None:
                self._graph, self._outputs = capture_graph(self._function, self._generator)
            else:
                self._graph.replay()
        return self._outputs
