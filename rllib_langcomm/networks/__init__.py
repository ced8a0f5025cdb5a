"""The agent network, its pluggable components, and the team that routes messages.

This package does not import Ray.
"""
