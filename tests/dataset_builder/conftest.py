from functools import partial

import pytest

from langcomm_data.annotation import situations


@pytest.fixture(autouse=True)
def sample_few_situations(monkeypatch):
    monkeypatch.setattr(situations, "NUM_ENV_STEPS", 640)


@pytest.fixture(autouse=True)
def default_to_mock_server(server):
    """Makes the mock server the default for every test in this directory."""


@pytest.fixture
def dataset_command(langcomm):
    return partial(langcomm, "dataset")


@pytest.fixture
def annotate(dataset_command):
    """Runs `dataset annotate`; by default on Predator-Prey with 18 situations."""
    return partial(
        dataset_command,
        "annotate",
        env="predator_prey",
        env_config='{"size": 3, "vision": 0}',
        model="mock",
        out="out.parquet",
        embedder="openai:mock",
    )


@pytest.fixture
def collect(collect_and_annotate):
    return partial(collect_and_annotate, "--no-annotate")


@pytest.fixture
def collect_and_annotate(dataset_command, server):
    """Runs `dataset collect`; by default 2 episodes of 3 steps with 3 agents, or 18 turns."""
    return partial(
        dataset_command,
        "collect",
        env="usar",
        env_config='{"max_steps": 3}',
        player="llm",
        model="mock",
        episodes=2,
        out="out.parquet",
        embedder="openai:mock",
        base_url=server.url,
    )
