"""Inference with a trained team: translation, mixed teams, cross-play and external envs."""
