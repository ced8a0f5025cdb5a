"""Converts a dataset into training targets: the embedding space, the lookup and the vocabulary."""
