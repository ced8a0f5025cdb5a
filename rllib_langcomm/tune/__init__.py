"""Reads experiments, validates them, runs them on Ray Tune and collects their results."""
