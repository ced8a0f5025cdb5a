import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers.protocols import write_untrained_checkpoint
from helpers.shifts_env import SHIFTS
from helpers.teams import TeamHarness
from rllib_langcomm import columns as col
from rllib_langcomm.analysis.interventions import make_shuffling_channel
from rllib_langcomm.analysis.recorder import MAX_RECORD_BYTES, InteractionRecorder
from rllib_langcomm.analysis.study import analyze
from rllib_langcomm.inference.loading import load_team
from rllib_langcomm.training.evaluation import make_evaluation_collectors, run_episodes


def run_and_record_episodes(harness, num_episodes, max_bytes=MAX_RECORD_BYTES):
    recorder = InteractionRecorder(max_bytes)
    collectors = make_evaluation_collectors(harness.team, harness.config.make_env, num_episodes)
    return run_episodes(map(recorder.record_episodes, collectors)), recorder.pop_record()


@pytest.fixture
def harness(monkeypatch):
    """Episodes vary in length, and run in several batches of 16 envs."""
    monkeypatch.setattr("rllib_langcomm.training.evaluation.MAX_PARALLEL_ENVS", 16)
    return TeamHarness("AEComm", env_config={"size": 2, "max_steps": 8})


def test_record_totals_match_episode_statistics(harness):
    metrics, record = run_and_record_episodes(harness, 40)
    lengths = np.bincount(record.episode)
    assert len(lengths) == 40 and len(set(lengths)) > 1
    assert record.step.tolist() == [step for length in lengths for step in range(length)]
    assert lengths.mean() == metrics["episode_len_mean"]
    assert record.rewards.sum() / 40 == pytest.approx(metrics["episode_return_mean"], abs=1e-5)
    assert record.bits.sum() / 120 == pytest.approx(metrics["bits_per_episode"])


def test_max_bytes_retains_first_complete_episodes_and_preserves_metrics(harness):
    metrics, full_record = run_and_record_episodes(harness, 40)
    truncated_metrics, truncated_record = run_and_record_episodes(
        harness, 40, max_bytes=full_record.obs.nbytes * 2 // 3
    )
    num_steps = len(truncated_record.episode)
    assert truncated_metrics == metrics
    assert 0 < truncated_record.obs.nbytes < full_record.obs.nbytes * 2 // 3
    assert full_record.step[num_steps] == 0
    np.testing.assert_array_equal(
        truncated_record.hidden_states, full_record.hidden_states[:num_steps]
    )


def test_hidden_states_and_predictions_match_learner_forward_pass():
    recorder, harness = InteractionRecorder(), TeamHarness("LGToM", "signal")
    recorder.record_episodes(TeamHarness("LGToM", "signal").collector)
    record, outputs = recorder.pop_record(), harness.team(harness.collect_batch(4))
    for recorded, name in (
        (record.hidden_states, col.BELIEFS),
        (record.predicted_beliefs, col.PREDICTED_BELIEFS),
    ):
        np.testing.assert_allclose(recorded, outputs[name].detach().flatten(0, 1), atol=1e-5)


def test_terminated_agent_is_excluded_from_pairs_and_saved_rows(tmp_path):
    _, record = run_and_record_episodes(TeamHarness("NoComm", SHIFTS), 1)
    # Three agents for two steps, and two for two more.
    assert [len(record.find_pairs(lag).row) for lag in (-1, 0, 1)] == [12, 16, 12]
    record.write_parquet(tmp_path / "record.parquet")
    frame = pd.read_parquet(tmp_path / "record.parquet")
    assert frame.groupby("agent").size().tolist() == [2, 4, 4]
    assert "message" not in frame


def test_saved_record_is_readable_by_pandas(tmp_path, monkeypatch):
    monkeypatch.setattr("rllib_langcomm.analysis.record.ROWS_PER_BLOCK", 7)
    result = analyze(load_team(write_untrained_checkpoint(tmp_path / "team", "GLC")), 5)
    result.save_record(tmp_path / "record.parquet")
    frame, record = pd.read_parquet(tmp_path / "record.parquet"), result.record
    assert frame["episode"].tolist() == np.repeat(range(5), 4).tolist()
    for name, values in {"observation": record.obs, "message": record.messages}.items():
        np.testing.assert_array_equal(np.stack(frame[name]), values.reshape(20, -1))
    symbols = record.env.key_fields[0].values
    assert frame["symbol"].tolist() == [symbols[obs[:4].argmax()] for obs in frame["observation"]]
    translations = result.translator.translate(0, np.stack(frame["message"][::2]))
    sentences = [None if pd.isna(text) else text for text in frame["translation"][::2]]
    assert sentences == [translation.sentence for translation in translations]
    facts = list(map(json.loads, frame["facts"][::2]))
    assert facts == [translation.facts.to_dict() for translation in translations]


@given(st.integers(2, 9), st.integers(0, 99))
def test_shuffling_channel_gives_each_env_messages_of_another(num_envs, seed):
    messages = torch.arange(num_envs).view(-1, 1, 1, 1).expand(-1, 1, 2, 3)
    received = make_shuffling_channel(np.random.default_rng(seed))(messages)
    assert (received != messages).all()
    assert torch.equal(received.sort(dim=0).values, messages)
