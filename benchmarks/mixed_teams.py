"""Evaluates mixed teams: with a scripted teammate, and with an agent trained with another seed.

    python benchmarks/mixed_teams.py RUN

RUN is a directory with the trials of two or more seeds of one experiment.
"""

from pathlib import Path

import numpy as np
import torch
import typer

from rllib_langcomm import cross_play, find_checkpoints, load_team
from rllib_langcomm.inference.mixed_teams import Teammate, evaluate_mixed_team, make_scripted_player

METRIC_NAMES, SEED = ("episode_len_mean", "success_rate"), 1000


def main(run: Path, episodes: int = 300) -> None:
    torch.set_num_threads(1)
    teams = [load_team(path) for path in find_checkpoints(run)]
    for label, mute in (("translated", False), ("muted", True)):
        team_metrics = [
            evaluate_mixed_team(team, Teammate(make_scripted_player), episodes, SEED, mute)
            for team in teams
        ]
        episode_length, success_rate = (
            np.mean([metrics[name] for metrics in team_metrics]) for name in METRIC_NAMES
        )
        print(
            f"A scripted teammate, {label}: {episode_length:.1f} steps, success {success_rate:.2f}"
        )
    cross_play_result, off_diagonal = (
        cross_play(teams, episodes, SEED),
        ~np.eye(len(teams), dtype=bool),
    )
    for label, matrices in vars(cross_play_result).items():
        episode_length, success_rate = (
            getattr(matrices, name)[off_diagonal].mean() for name in METRIC_NAMES
        )
        print(
            f"Another seed's agent, {label}: {episode_length:.1f} steps, success {success_rate:.2f}"
        )


if __name__ == "__main__":
    typer.run(main)
