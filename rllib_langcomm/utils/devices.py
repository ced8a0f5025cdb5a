"""Distinguishes the host from a device, on which reading a value would stall a CUDA graph."""

import torch

HOST_DEVICE_TYPES = frozenset({"cpu"})
"""Tests empty this set, to run the device's code on a CPU."""


def is_host(device: torch.device) -> bool:
    """Returns whether control flow and shapes may depend on the values of tensors on `device`."""
    return device.type in HOST_DEVICE_TYPES
