"""Writes descriptions: sentences that are true of every observation with a given key."""
