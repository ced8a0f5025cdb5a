"""One step of one agent as a function of unbatched tensors, and its ONNX graph."""

from typing import override

import torch
from torch import Tensor, nn

from langcomm_envs.errors import InputError
from rllib_langcomm import columns as col
from rllib_langcomm.export.onnx_functions import OnnxFunctionMode
from rllib_langcomm.export.runtime import INPUT_NAMES, MANIFEST_KEY, OUTPUT_NAMES
from rllib_langcomm.networks.agent import INPUT_PROJECTIONS
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.networks.layers import to_gumbel_noise
from rllib_langcomm.networks.team import Team

OPSET_VERSION = 18


class AgentStep(nn.Module):
    """Maps `INPUT_NAMES` to `OUTPUT_NAMES`.

    `state` concatenates the hidden state, the agent's previous message, and its previous action
    plus 1. It is all zeros at the start of an episode.
    """

    def __init__(self, team: Team, agent_index: int) -> None:
        super().__init__()
        self.agent = team.extract_agent(agent_index)
        self.shape, self.agent_index = team.shape, agent_index
        self.state_sizes = [team.settings.hidden_size, team.message_dim, 1]
        self.noise_sizes = [team.noise_width, team.shape.actions]

    def make_example_inputs(self) -> tuple[Tensor, ...]:
        """Returns inputs for tracing, in the order of `INPUT_NAMES`."""
        return (
            torch.zeros(self.shape.observation),
            torch.ones(self.shape.actions, dtype=torch.bool),
            torch.zeros(self.shape.agents, self.agent.speaker.width),
            torch.zeros(sum(self.state_sizes)),
            torch.full([sum(self.noise_sizes)], 0.5),
        )

    @override
    def forward(
        self, obs: Tensor, action_mask: Tensor, inbox: Tensor, state: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        agent, settings = self.agent, self.shape.settings
        batch_axes = (None, None, None)  # B = T = N = 1
        hidden_state, message, last_action = state.split(self.state_sizes)
        speaker_noise, action_noise = noise[batch_axes].split(self.noise_sizes, dim=-1)
        # The listener also reads the agent's own message, which comes from `state`, not `inbox`.
        is_own_row = torch.arange(self.shape.agents)[:, None] == self.agent_index
        has_channel = agent.speaker.width > 0
        full_inbox = torch.where(is_own_row, message, inbox)[None, None] if has_channel else None
        with OnnxFunctionMode():
            inputs = agent.project_inputs(obs[batch_axes], last_action.long()[None, None])
            is_first = torch.zeros(1, 1, dtype=torch.bool)
            hidden_states = agent.unroll_rnn(
                inputs[INPUT_PROJECTIONS], full_inbox, hidden_state[None, None], is_first
            )[col.BELIEFS]
            outputs = agent.compute_policy_and_value(hidden_states, action_mask[batch_axes])
            if settings.speak_from == "observation":
                speaker_input = inputs[col.FEATURES]
            else:
                speaker_input = IndexedTensor.from_dense(hidden_states)
            if has_channel:
                message = agent.speaker(speaker_input, speaker_noise, None)[col.MESSAGES].flatten()
        action = (outputs[col.LOG_POLICY] + to_gumbel_noise(action_noise)).argmax(-1).flatten()
        return action[0], message, torch.cat([hidden_states.flatten(), message, action + 1.0])


@torch.no_grad()
def serialize_agent(team: Team, agent_index: int, manifest: str) -> bytes:
    """Returns the ONNX model of one agent, with its weights, and `manifest` in its metadata."""
    try:
        import onnx_ir.passes.common as passes
        import onnxscript  # noqa: F401
    except ImportError:
        raise InputError("ONNX export requires `pip install 'rllib-langcomm[export]'`.") from None

    step = AgentStep(team, agent_index).eval().requires_grad_(False)
    program = torch.onnx.export(
        step,
        step.make_example_inputs(),
        input_names=INPUT_NAMES,
        output_names=OUTPUT_NAMES,
        opset_version=OPSET_VERSION,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    # Each node's metadata has a stack trace, which contains paths on the exporting machine.
    passes.ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props[MANIFEST_KEY] = manifest
    return bytes(program.model_proto.SerializeToString())
