"""Learner connectors, which add rewards, targets and advantages to a train batch."""
