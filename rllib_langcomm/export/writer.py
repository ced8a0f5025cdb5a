"""Writes a trained team's ONNX files and its phrasebook to a directory."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langcomm_data.storage.files import prepare_output, write_atomically
from langcomm_envs.errors import InputError
from rllib_langcomm.export.graph import serialize_agent
from rllib_langcomm.export.runtime import FORMAT_VERSION, MessageCodec
from rllib_langcomm.inference.loading import TrainedTeam
from rllib_langcomm.inference.translator import Translator
from rllib_langcomm.networks.speakers import BinarySpeaker, PrototypeSpeaker, Speaker, VqVibSpeaker

PHRASEBOOK_FILE = "phrasebook.json"


def export_team(
    trained: TrainedTeam,
    output_directory: Path,
    agent_indices: Sequence[int] | None = None,
    force: bool = False,
) -> list[Path]:
    """Writes `agent_INDEX.onnx` for `agent_indices` (default: all), and returns the paths."""
    trained.context.env.require_discrete("An export")
    if rounds := trained.team.settings.rounds:
        raise InputError(
            f"This {trained.description.method} team cannot be exported: with `rounds`={rounds}, "
            "its agents exchange messages within a step, but an exported agent reads its inbox "
            "once per step."
        )
    if agent_indices is None:
        agent_indices = range(trained.team.shape.agents)
    paths = [output_directory / f"agent_{index}.onnx" for index in agent_indices]
    paths.append(output_directory / PHRASEBOOK_FILE)
    for path in paths:
        prepare_output(path, force)
    # Serialize everything before the first write, so that a failure cannot mix two teams' files.
    contents = [
        serialize_agent(trained.team, index, json.dumps(build_manifest(trained, index)))
        for index in agent_indices
    ]
    contents.append(json.dumps(build_phrasebook(trained), indent=1).encode())
    for path, content in zip(paths, contents, strict=True):
        write_atomically(path, content)
    return paths


def build_manifest(trained: TrainedTeam, agent_index: int) -> dict[str, Any]:
    env = trained.context.env
    return {
        "format_version": FORMAT_VERSION,
        **trained.description.model_dump(include={"method", "env", "env_config", "env_steps"}),
        "agent": env.agents[agent_index],
        "action_names": list(env.text.action_names) if env.text else None,
        "wires": _build_codec_specs(trained),
    }


def build_phrasebook(trained: TrainedTeam) -> dict[str, Any]:
    """Maps each agent's sampled codes, as hexadecimal bytes, to their translations and facts.

    An agent's mappings are empty if it has no channel, or sends floats, which do not repeat.
    """
    translator, codec_specs = Translator.try_create(trained), _build_codec_specs(trained)
    texts: dict[str, dict[str, str]] = {name: {} for name in codec_specs}
    facts: dict[str, dict[str, Any]] = {name: {} for name in codec_specs}
    for agent_index, name in enumerate(codec_specs):
        codec = MessageCodec(**codec_specs[name])
        if not translator or codec.kind == "floats":
            continue
        is_used = translator.counts.count_network(agent_index).sum(axis=1) > 0
        codes = translator.counts.codes[is_used]
        packed_codes = (codec.pack(code).hex() for code in codes)
        translations = dict(
            zip(packed_codes, translator.translate(agent_index, codes), strict=True)
        )
        for packed_code in sorted(translations):
            code_facts = translations[packed_code].facts
            texts[name][packed_code] = translations[packed_code].text
            facts[name][packed_code] = {
                "values": code_facts.to_dict(),
                "precision": code_facts.precision,
                "count": code_facts.count,
            }
    dataset = translator.dataset if translator else None
    return {
        "format_version": FORMAT_VERSION,
        "language_source": None if dataset is None else dataset.info.description_source,
        "agents": texts,
        "facts": facts,
    }


def _build_codec_specs(trained: TrainedTeam) -> dict[str, dict[str, Any]]:
    """Returns the arguments of each sender's `MessageCodec`, in agent order."""
    return {
        name: _build_codec_spec(trained.team.extract_agent(agent_index).speaker)
        for agent_index, name in enumerate(trained.context.env.agents)
    }


def _build_codec_spec(speaker: Speaker) -> dict[str, Any]:
    if isinstance(speaker, VqVibSpeaker):
        codebook = speaker.codebook.weight.tolist()
        return {"kind": "token", "width": speaker.width, "codebook": codebook}
    kinds = {BinarySpeaker: "bits", PrototypeSpeaker: "token"}
    return {"kind": kinds.get(type(speaker), "floats"), "width": speaker.width}
