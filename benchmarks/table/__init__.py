"""The modules of benchmarks/results.py."""
