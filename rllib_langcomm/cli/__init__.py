"""The `rllib` and `langcomm` commands.

`--help` imports every command module, so those modules, and the shared modules that they import,
import Ray, torch, numpy and pydantic only inside functions.
"""
