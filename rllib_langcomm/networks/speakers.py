"""Speakers: modules that encode features as a message, and count its bits."""

from dataclasses import replace
from math import log2
from typing import Any, ClassVar, override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rllib_langcomm import columns as col
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.networks.layers import (
    apply_straight_through,
    make_hidden_layers,
    make_linear,
    make_mlp,
    to_gumbel_noise,
    to_normal_noise,
)
from rllib_langcomm.networks.precision import use_exact_matmuls
from rllib_langcomm.settings import Settings

FLOAT_BITS = 32


class Speaker(nn.Module):
    """Maps features to a message.

    A subclass sets the attributes below, overrides `encode`, and is registered in `SPEAKERS`. It
    takes all randomness from the `noise` argument, so that the learner can replay each message.

    Args:
        settings: The run's settings.

    Attributes:
        width: The number of elements in a message.
        bits: The size of a transmitted message, in bits.
        noise_width: The number of uniform samples that each message requires.
        has_gate: Whether `encode` returns `CHOICES`, in which 0 suppresses the message.
        discrete: Whether messages come from a finite set, so that equal inboxes can be merged.
        writes: The columns that this speaker makes available to heads, connectors and losses.
        capturable: Whether a CUDA graph may replay `encode`; see `LossTerm.capturable`.
    """

    width = 0
    bits = 0.0
    noise_width = 0
    has_gate = False
    discrete = True
    writes = frozenset({col.SOURCE, col.CODES, col.HEARD})
    capturable: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        super().__init__()

    @override
    def forward(
        self, source: IndexedTensor, noise: Tensor, choices: Tensor | None
    ) -> dict[str, Any]:
        """Calls `encode`, applies the gate, and counts the bits.

        Args:
            source: Observation features or hidden states, with values [U, hidden_size].
            noise: Uniform samples in [0, 1), [B, T, n, noise_width].
            choices: Recorded gates or tokens, [B, T, n], to replay; None to sample them.

        Returns:
            The columns of `encode`, and `SOURCE`, `MESSAGES` and `BITS`.
        """
        if self.noise_width:
            source = IndexedTensor.from_dense(source.dense())
        with use_exact_matmuls(noise.device):
            outputs = self.encode(source, noise, choices)
        messages = outputs[col.CODES].dense()
        is_sent = messages.new_ones(source.index.shape)
        if self.has_gate:
            is_sent = (outputs[col.CHOICES] > 0).to(messages.dtype)
            messages = messages * is_sent.unsqueeze(-1)
        return outputs | {col.SOURCE: source, col.MESSAGES: messages, col.BITS: is_sent * self.bits}

    def encode(
        self, source: IndexedTensor, noise: Tensor, choices: Tensor | None
    ) -> dict[str, Any]:
        """Computes the ungated message.

        Args:
            source: Observation features or hidden states, with values [U, hidden_size]. If
                `noise_width` > 0, it has one row per env, time step and agent.
            noise: Uniform samples in [0, 1), [B, T, n, noise_width].
            choices: Recorded gates or tokens, [B, T, n], to replay; None to sample them.

        Returns:
            `CODES`, an `IndexedTensor` with the index of `source` and values [U, width], and any
            columns that the subclass adds to `writes`.
        """
        return {col.CODES: source.map(lambda features: features[:, :0])}


class SilentSpeaker(Speaker):
    """Sends no message."""

    writes = frozenset()


CHOICE_COLUMNS = frozenset(
    {col.CHOICES, col.CHOICE_LOGP, col.SAMPLING_LOG_POLICY, col.CHOICE_LOG_POLICY}
)


def _sample_choices(logits: Tensor, noise: Tensor, choices: Tensor | None) -> dict[str, Any]:
    """Returns `CHOICE_LOG_POLICY` and `CHOICES`, which are sampled only if `choices` is None."""
    log_policy = logits.log_softmax(-1)
    if choices is None:
        choices = (log_policy + to_gumbel_noise(noise)).argmax(-1)
    return {col.CHOICES: choices, col.CHOICE_LOG_POLICY: log_policy}


class BinarySpeaker(Speaker):
    """The encoder of the autoencoder of GLC (section 4.1) and AEComm. Symbols are -1 and 1."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        hidden_size = settings.hidden_size
        self.width = self.bits = settings.message_size
        self.layers = make_mlp(hidden_size, hidden_size, hidden_size, self.width)

    @override
    def encode(
        self, source: IndexedTensor, noise: Tensor, choices: Tensor | None
    ) -> dict[str, Any]:
        soft = self.layers(source.values).tanh()
        hard = torch.where(soft > 0, 1.0, -1.0)
        return {col.CODES: replace(source, values=apply_straight_through(hard, soft))}


class ContinuousSpeaker(Speaker):
    """A linear projection, sent as floats, with IC3Net's sampled gate if `gate` is set."""

    discrete = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.width = settings.message_size
        self.bits = FLOAT_BITS * self.width
        self.projection = make_linear(settings.hidden_size, self.width)
        if settings.gate:
            self.has_gate, self.noise_width = True, 2
            self.writes |= CHOICE_COLUMNS
            self.gate = make_linear(settings.hidden_size, 2, gain=0.01)

    @override
    def encode(
        self, source: IndexedTensor, noise: Tensor, choices: Tensor | None
    ) -> dict[str, Any]:
        outputs = {}
        if self.has_gate:
            outputs = _sample_choices(source.map(self.gate).dense(), noise, choices)
        return outputs | {col.CODES: source.map(self.projection)}


class PrototypeSpeaker(Speaker):
    """One token, sampled by straight-through Gumbel-softmax and sent as a one-hot vector.

    The prototype matrix is the listener's first layer, so only the token is transmitted. Choice 0
    means no message: the gate is an extra vocabulary entry, which is masked unless `gate` is set.
    """

    writes = Speaker.writes | CHOICE_COLUMNS | {col.TOKENS}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.width = settings.vocabulary_size
        self.bits = log2(self.width)
        self.has_gate, self.noise_width = settings.gate, self.width + 1
        # Listeners ignore uninformative tokens, and the speaker then gets no learning signal. So
        # the initial tokens must depend on the input, and an untrained GRU's hidden state has a
        # third of the magnitude of the observation features.
        gain = 3.0 if settings.speak_from == "belief" else 1.0
        output_layer = make_linear(64, self.width + self.has_gate, gain)
        self.layers = nn.Sequential(*make_hidden_layers(settings.hidden_size, 64), output_layer)

    @override
    def encode(
        self, source: IndexedTensor, noise: Tensor, choices: Tensor | None
    ) -> dict[str, Any]:
        logits = source.map(self.layers).dense()
        if not self.has_gate:
            logits = F.pad(logits, (1, 0), value=-1e9)
        outputs = _sample_choices(logits, noise, choices)
        tokens = torch.arange(self.width + 1, device=logits.device)
        codes = (outputs[col.CHOICES].unsqueeze(-1) == tokens).to(logits.dtype)
        if logits.requires_grad:
            codes = apply_straight_through(codes, (logits + to_gumbel_noise(noise)).softmax(-1))
        return outputs | {
            col.CODES: IndexedTensor.from_dense(codes[..., 1:]),
            col.TOKENS: outputs[col.CHOICES],
        }


class VqVibSpeaker(Speaker):
    """Samples a Gaussian latent and sends the nearest codebook entry (Tucker et al., 2022).

    Agents that share a network share the codebook, so `bits` counts only the entry's index.
    """

    writes = Speaker.writes | {col.COMPLEXITY, col.QUANTIZATION}
    commitment_weight = 0.25

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.width = self.noise_width = settings.message_size
        self.bits = log2(settings.vocabulary_size)
        self.layers = make_mlp(settings.hidden_size, settings.hidden_size, 2 * self.width)
        self.codebook = nn.Embedding(settings.vocabulary_size, self.width)

    @override
    def encode(
        self, source: IndexedTensor, noise: Tensor, choices: Tensor | None
    ) -> dict[str, Any]:
        mean, log_variance = source.map(self.layers).dense().chunk(2, dim=-1)
        latent = mean + (0.5 * log_variance).exp() * to_normal_noise(noise)
        entry = self.codebook(torch.cdist(latent.detach(), self.codebook.weight).argmin(-1))
        codebook_error = (entry - latent.detach()).square().mean(-1)
        commitment_error = (latent - entry.detach()).square().mean(-1)
        return {
            col.CODES: IndexedTensor.from_dense(apply_straight_through(entry, latent)),
            col.COMPLEXITY: 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1),
            col.QUANTIZATION: codebook_error + self.commitment_weight * commitment_error,
        }


SPEAKERS: dict[str, type[Speaker]] = {
    "none": SilentSpeaker,
    "binary": BinarySpeaker,
    "continuous": ContinuousSpeaker,
    "prototypes": PrototypeSpeaker,
    "vq_vib": VqVibSpeaker,
}
"""The speaker class for each value of the `speaker` setting."""
