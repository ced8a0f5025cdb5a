"""Experiment files, installed as the data package `langcomm_examples`."""
