"""Exported agents, which exchange only bytes, reproduce their checkpoint's rollouts."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers.checkpoints import save_random_team
from helpers.teams import DELAYED_MESSAGE_METHODS, assert_close, shared_and_separate_weights
from langcomm_envs.signal.spec import SYMBOLS
from rllib_langcomm import columns as col
from rllib_langcomm.export import runtime
from rllib_langcomm.export.graph import AgentStep
from rllib_langcomm.export.onnx_functions import compute_normal_quantile
from rllib_langcomm.export.runtime import ExportedAgent, MessageCodec
from rllib_langcomm.export.writer import build_phrasebook, export_team
from rllib_langcomm.training.rollout_collector import RolloutCollector

TWO_PREDATORS = {"n_predators": 2, "max_steps": 6}


def iterate_checkpoint_steps(trained, steps):
    """Yields the checkpoint's steps in one env, each with its uniform noise, [N, noise_dim]."""
    team = trained.team
    collector = RolloutCollector(
        team, trained.config.make_env(1, np.random.SeedSequence(0)), seed=7
    )
    generator = torch.Generator().manual_seed(7)
    for _ in range(steps):
        noise = torch.rand(
            team.shape.agents, team.noise_width + team.shape.actions, generator=generator
        )
        yield {name: values[0] for name, values in collector.step()[0].items()}, noise


@shared_and_separate_weights
@pytest.mark.parametrize("method", [*DELAYED_MESSAGE_METHODS, "NoComm"])
def test_agent_step_matches_team_rollout(tmp_path, method, shared):
    trained = save_random_team(tmp_path, method, "usar", {"max_steps": 6}, share_weights=shared)
    agents = [
        AgentStep(trained.team, agent_index).requires_grad_(False) for agent_index in range(3)
    ]
    for step, noise in iterate_checkpoint_steps(trained, 12):
        if step[col.FIRST]:
            _, _, inbox, initial_state, _ = agents[0].make_example_inputs()
            states = [initial_state] * 3
        inputs = [torch.tensor(step[name]) for name in (col.OBS, col.ACTION_MASK)]
        results = [
            agent(obs.float(), mask, inbox, state, agent_noise)
            for agent, obs, mask, state, agent_noise in zip(
                agents, *inputs, states, noise, strict=True
            )
        ]
        actions, inbox, states = map(torch.stack, zip(*results, strict=True))
        assert actions.tolist() == step[col.ACTIONS].tolist()
        assert_close(inbox, torch.from_numpy(step[col.MESSAGES]))


@pytest.mark.parametrize(
    ("method", "env_args", "settings", "expected_sizes"),
    [
        # A `hidden_size` at which the learner may use bfloat16.
        ("GLC", ("predator_prey", TWO_PREDATORS), {"hidden_size": 128}, {4}),
        ("LGToM", ("predator_prey", TWO_PREDATORS), {"vocabulary_size": 3}, {0, 1}),
        ("IC3Net", ("predator_prey", TWO_PREDATORS), {"message_size": 5}, {0, 20}),
        # Image observations, and one codebook per agent.
        ("VQVIB", ("coin_game", {"max_steps": 6}), {"encoder": "conv"}, {1}),
    ],
)
def test_onnx_agents_match_checkpoint_actions_and_messages(
    tmp_path, method, env_args, settings, expected_sizes
):
    trained = save_random_team(tmp_path, method, *env_args, **settings)
    *files, _ = export_team(trained, tmp_path / "export")
    agents, message_sizes = [ExportedAgent(file) for file in files], set()
    for step, noise in iterate_checkpoint_steps(trained, 120):
        if step[col.FIRST]:
            messages = {}
            for agent in agents:
                agent.reset()
        previous_messages, messages = messages, {}
        for agent_index, agent in enumerate(agents):
            inbox = {
                name: packed for name, packed in previous_messages.items() if name != agent.name
            }
            obs, mask = step[col.OBS][agent_index], step[col.ACTION_MASK][agent_index]
            action, messages[agent.name] = agent.act(obs, inbox, mask, noise[agent_index].numpy())
            assert action == step[col.ACTIONS][agent_index]
            message = MessageCodec(**agent.manifest["wires"][agent.name]).unpack(
                messages[agent.name]
            )
            assert_close(message, step[col.MESSAGES][agent_index])
        message_sizes |= set(map(len, messages.values()))
    assert message_sizes == expected_sizes


@given(st.floats(2**-19, 1 - 2**-19, width=32))
def test_normal_quantile_approximates_ndtri(probability):
    probability = torch.tensor(probability)
    assert abs(compute_normal_quantile(probability) - torch.special.ndtri(probability)) < 3e-6


@given(st.lists(st.sampled_from([-1, 1]), min_size=1, max_size=70))
def test_bits_codec_round_trips_with_one_bit_per_symbol(symbols):
    codec = MessageCodec("bits", len(symbols))
    packed = codec.pack(np.float32(symbols))
    assert (len(packed), codec.unpack(packed).tolist()) == ((len(symbols) + 7) // 8, symbols)


@given(
    st.integers(2, 4096).flatmap(lambda size: st.tuples(st.just(size), st.integers(0, size - 1)))
)
def test_token_codec_round_trips_as_little_endian_index(size_and_token):
    size, token = size_and_token
    codec, message = MessageCodec("token", size), np.float32(np.arange(size) == token)
    assert codec.pack(message) == token.to_bytes(1 + (size > 256), "little")
    assert np.array_equal(codec.unpack(codec.pack(message)), message)


@pytest.mark.parametrize(
    ("codec", "packed", "expected_error"),
    [
        (MessageCodec("bits", 32), b"abc", "4 or 0 bytes, got 3"),
        (MessageCodec("token", 10), b"\x0a", r"in \[0, 9\], got 10"),
        (MessageCodec("floats", 1), b"\xff" * 4, "not finite"),
    ],
)
def test_unpack_rejects_invalid_bytes(codec, packed, expected_error):
    with pytest.raises(ValueError, match=expected_error):
        codec.unpack(packed)


STANDALONE_SCRIPT = """
import json, sys
from runtime import ExportedAgent
agent = ExportedAgent("agent_1.onnx")
action, message = agent.act([0, 0, 1, 0, 1], {sys.argv[1]: bytes([0b1000_0000])})
heavy_modules = {"torch", "ray", "rllib_langcomm", "gymnasium"} & sys.modules.keys()
print(json.dumps([action, message.hex(), sorted(heavy_modules)]))
"""


def test_export_command_writes_agent_that_needs_only_numpy_and_onnxruntime(
    langcomm, signal_teams, tmp_path
):
    first, second = signal_teams[1].context.env.agents
    command = ["export", signal_teams[1].path, "--out", tmp_path, "--agent", second]
    assert langcomm(*command).status == 0
    assert sorted(file.name for file in tmp_path.iterdir()) == ["agent_1.onnx", "phrasebook.json"]
    assert "--force" in langcomm(*command).err
    source_directory = runtime.__file__.rpartition("/")[0]
    assert source_directory.encode() not in (tmp_path / "agent_1.onnx").read_bytes()

    shutil.copy(runtime.__file__, tmp_path)
    stdout = subprocess.check_output([sys.executable, "-c", STANDALONE_SCRIPT, first], cwd=tmp_path)
    assert json.loads(stdout) == [3, "10", []]
    phrasebook = json.loads((tmp_path / "phrasebook.json").read_text())
    assert (phrasebook["format_version"], phrasebook["language_source"]) == (1, "scripted")
    meanings = {code: text.split()[-1] for code, text in phrasebook["agents"][second].items()}
    assert meanings == {f"{0x80 >> (i + 1) % 4:x}": f"{name}." for i, name in enumerate(SYMBOLS)}

    agent = ExportedAgent(tmp_path / "agent_1.onnx")
    with pytest.raises(ValueError, match=r"`observation` must have shape \(5,\)"):
        agent.act([0])
    with pytest.raises(ValueError, match="'unknown_agent' is not in the team"):
        agent.act([0] * 5, {"unknown_agent": b""})
    with pytest.raises(ValueError, match="not an agent"):
        ExportedAgent(tmp_path / "phrasebook.json")
    model = onnx.load(tmp_path / "agent_1.onnx")
    onnx.helper.set_model_props(model, {runtime.MANIFEST_KEY: '{"format_version": 2}'})
    onnx.save(model, tmp_path / "version_2.onnx")
    with pytest.raises(ValueError, match="has format version 2"):
        ExportedAgent(tmp_path / "version_2.onnx")


@pytest.mark.parametrize("method", ["NoComm", "LangGround"])
def test_phrasebook_is_empty_without_discrete_codes(tmp_path, method):
    phrasebook = build_phrasebook(save_random_team(tmp_path, method, "signal", {}))
    assert not any(phrasebook["agents"].values())


def test_phrasebook_has_measured_facts_without_a_language_loss(tmp_path):
    phrasebook = build_phrasebook(save_random_team(tmp_path, "AEComm", "signal", {}))
    entries = next(iter(phrasebook["facts"].values())).values()
    assert {symbol for entry in entries for symbol in entry["values"]["symbol"]} == set(SYMBOLS)
    assert all(entry["precision"] == 1 and entry["count"] >= 30 for entry in entries)


def test_export_rejects_team_with_communication_rounds(langcomm, tmp_path):
    save_random_team(tmp_path, "InfoPG", "signal", {})
    result = langcomm("export", tmp_path, "--out", tmp_path / "export")
    assert (result.status, "InfoPG team cannot be exported" in result.err) == (2, True)
    assert not (tmp_path / "export").exists()
