"""Restores a checkpoint, updates it once on the rollouts in DIRECTORY, and saves the result there.

python resume.py CHECKPOINT DIRECTORY
"""

import pickle
import sys
from pathlib import Path

from ray.rllib.algorithms.algorithm import Algorithm

if __name__ == "__main__":
    checkpoint, directory = map(Path, sys.argv[1:])
    algorithm = Algorithm.from_checkpoint(str(checkpoint))
    sampled_rollouts, sample = [], algorithm.env_runner.sample

    def sample_stored_rollouts():
        sampled_rollouts.extend(sample())
        return pickle.loads((directory / "rollouts.pkl").read_bytes())

    algorithm.env_runner.sample = sample_stored_rollouts
    metrics = algorithm.train()["learners"]["default_policy"]
    algorithm.save_to_path(directory / "resumed")
    (directory / "result.pkl").write_bytes(pickle.dumps((metrics, sampled_rollouts)))
