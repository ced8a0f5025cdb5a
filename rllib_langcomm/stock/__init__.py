"""Trains a method under a plain `PPOConfig`, with RLlib's own env runners."""

from rllib_langcomm.stock.configure import with_agent_modules, with_team_module

__all__ = ["with_agent_modules", "with_team_module"]
