"""Runs exported agents. This file is standalone: it requires only numpy and onnxruntime."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FORMAT_VERSION = 1
MANIFEST_KEY = "langcomm"
"""The key of the agent's JSON manifest in the ONNX metadata."""
INPUT_NAMES = ("observation", "action_mask", "inbox", "state", "noise")
OUTPUT_NAMES = ("action", "message", "next_state")

MessageVector = NDArray[np.float32]


class MessageCodec:
    """Converts one sender's messages to and from bytes. Silence (all zeros) is zero bytes.

    The parameter names are the keys of an entry in the manifest's `wires`.

    Args:
        kind: `bits` packs symbols of -1 and 1, eight per byte, most significant bit first. `token`
            stores a little-endian index. `floats` stores little-endian float32 values.
        width: The dimension of a message.
        codebook: The message of each token, [token_count, width]. None means one-hot tokens.
    """

    def __init__(self, kind: str, width: int, codebook: ArrayLike | None = None) -> None:
        self.kind, self.message_dim = kind, width
        self.codebook = None if codebook is None else np.asarray(codebook, np.float32)
        self.token_count = width if self.codebook is None else len(self.codebook)
        token_bits = (self.token_count - 1).bit_length()
        bit_count = {"bits": width, "token": token_bits, "floats": 32 * width}[kind]
        self.byte_count = -(-bit_count // 8)
        """The size of a packed message that is not silence."""

    def pack(self, message: MessageVector) -> bytes:
        if not message.any():
            return b""
        if self.kind == "bits":
            return np.packbits(message > 0).tobytes()
        if self.kind == "floats":
            return message.astype("<f4").tobytes()
        scores = message if self.codebook is None else -np.abs(self.codebook - message).sum(axis=1)
        return int(scores.argmax()).to_bytes(self.byte_count, "little")

    def unpack(self, packed: bytes) -> MessageVector:
        if not packed:
            return np.zeros(self.message_dim, np.float32)
        if len(packed) != self.byte_count:
            raise ValueError(
                f"A message must have {self.byte_count} or 0 bytes, got {len(packed)}."
            )
        if self.kind == "bits":
            bits = np.unpackbits(np.frombuffer(packed, np.uint8), count=self.message_dim)
            return np.where(bits, 1, -1).astype(np.float32)
        if self.kind == "floats":
            floats = np.frombuffer(packed, "<f4").astype(np.float32)
            if not np.isfinite(floats).all():
                raise ValueError("A message contains a value that is not finite.")
            return floats
        if (token := int.from_bytes(packed, "little")) >= self.token_count:
            raise ValueError(f"A token must be in [0, {self.token_count - 1}], got {token}.")
        if self.codebook is None:
            return np.eye(1, self.message_dim, token, dtype=np.float32)[0]
        return self.codebook[token]


class ExportedAgent:
    """One agent and its recurrent state. Call `reset` between episodes.

    Args:
        path: An `agent_N.onnx` file written by `langcomm export`.
        seed: Seeds the sampling of actions and messages; passed to `np.random.default_rng`.

    Attributes:
        name: The agent's id in the env.
        manifest: The file's JSON metadata, such as `env`, `env_config` and `action_names`.

    Raises:
        ValueError: If `path` is not an exported agent, or has another format version.
    """

    def __init__(self, path: str | Path, seed: Any = None) -> None:
        import onnxruntime  # type: ignore[import-untyped]

        content, options = Path(path).read_bytes(), onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The matrices are small, and the batch size is 1.
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            manifest = json.loads(self._session.get_modelmeta().custom_metadata_map[MANIFEST_KEY])
        except Exception as error:  # onnxruntime's errors have no narrower base class
            raise ValueError(f"{path} is not an agent from `langcomm export`.") from error
        if (version := manifest.get("format_version")) != FORMAT_VERSION:
            raise ValueError(f"{path} has format version {version!r}, expected {FORMAT_VERSION}.")
        self.manifest: dict[str, Any] = manifest
        self.name: str = manifest["agent"]
        self._codecs = {name: MessageCodec(**spec) for name, spec in manifest["wires"].items()}
        self._input_shapes = {node.name: tuple(node.shape) for node in self._session.get_inputs()}
        self._rng = np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        """Clears the recurrent state."""
        self.state = np.zeros(self._input_shapes["state"], np.float32)

    def act(
        self,
        observation: ArrayLike,
        inbox: Mapping[str, bytes] | None = None,
        action_mask: ArrayLike | None = None,
        noise: ArrayLike | None = None,
    ) -> tuple[int, bytes]:
        """Runs the agent for one step.

        Args:
            observation: The agent's observation, in the shape that it was trained on.
            inbox: The previous step's messages, by sender name. A missing sender is silent.
            action_mask: True for each legal action. None allows every action.
            noise: Uniform samples in [0, 1) that replace the agent's own. All 0.5 selects the most
                probable action and message.

        Returns:
            The action, and the packed message, which is empty for silence.

        Raises:
            ValueError: If an input has the wrong shape, or `inbox` has an unknown sender or an
                invalid message.
        """
        inbox, shapes = inbox or {}, self._input_shapes
        if unknown_senders := inbox.keys() - self._codecs.keys():
            raise ValueError(
                f"{unknown_senders.pop()!r} is not in the team: {', '.join(self._codecs)}."
            )
        if action_mask is None:
            action_mask = np.ones(shapes["action_mask"])
        if noise is None:
            noise = self._rng.random(shapes["noise"], np.float32)
        arrays = (
            np.asarray(observation, np.float32),
            np.asarray(action_mask, bool),
            np.stack([codec.unpack(inbox.get(name, b"")) for name, codec in self._codecs.items()]),
            self.state,
            np.asarray(noise, np.float32),
        )
        inputs = dict(zip(INPUT_NAMES, arrays, strict=True))
        if invalid_names := [name for name in inputs if inputs[name].shape != shapes[name]]:
            name = invalid_names[0]
            raise ValueError(f"`{name}` must have shape {shapes[name]}, got {inputs[name].shape}.")
        action, message, self.state = self._session.run(OUTPUT_NAMES, inputs)
        return int(action), self._codecs[self.name].pack(message)
