"""Adapters between `VectorEnv` and the PettingZoo and RLlib env APIs."""
