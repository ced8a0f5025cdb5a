"""Catalog, config validation, optimizers, rollout collection and evaluation."""
