"""`Dataset`, and the functions that load a dataset file or find a built-in one."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from langcomm_data.storage import parquet
from langcomm_data.storage.files import write_atomically
from langcomm_data.storage.keys import KeyScheme, encode_values
from langcomm_data.storage.metadata import DatasetInfo
from langcomm_data.storage.texts import TextColumn, Texts
from langcomm_envs.errors import InputError, check_names
from langcomm_envs.vector_env import VectorEnv

BUILTIN_PREFIX = "builtin:"
BUILTIN_DIRECTORY = Path(__file__).parent / "builtin"

# These affect episode length, agent count or rewards, but not the meaning of a key or a sentence.
_IGNORED_SETTINGS = frozenset(
    {
        "max_steps",
        "max_cycles",
        "render_mode",
        "n_predators",
        "inspect_bonus",
        "explore_bonus",
        "time_penalty",
        "shared_rewards",
        "spawn_prob",
        "local_ratio",
    }
)


class Dataset:
    """The messages and beliefs of agents in one env, with keys and sentence embeddings.

    Create one with `load_dataset` or `assemble`.
    """

    def __init__(
        self,
        info: DatasetInfo,
        frame: pd.DataFrame,
        texts: Mapping[TextColumn, Texts],
        name: str = "in memory",
    ) -> None:
        self.info = info
        self.frame = frame
        """All columns except the embeddings. Treat it as read-only."""
        self.name = name
        """The path or "builtin:NAME", for error messages."""
        self._texts = texts
        self._cached_bytes: bytes | None = None

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def embedding_dim(self) -> int:
        return max(texts.embeddings.shape[1] for texts in self._texts.values())

    @property
    def sentence_mask(self) -> NDArray[np.bool_]:
        """Whether each row has a valid message or belief."""
        return np.asarray((self._texts["message"].index >= 0) | (self._texts["belief"].index >= 0))

    @property
    def description_mask(self) -> NDArray[np.bool_]:
        """Whether each row is a description: a sentence with no action."""
        return self.sentence_mask & self.frame["action"].isna().to_numpy(dtype=bool)

    def texts(self, column: TextColumn) -> Texts:
        """Returns a text column, without copying its arrays.

        Args:
            column: "message" or "belief".

        Returns:
            The distinct sentences, their embeddings, and each row's index into them.
        """
        texts = self._texts[column]
        embeddings = texts.embeddings.reshape(len(texts.sentences), self.embedding_dim)
        return replace(texts, embeddings=embeddings)

    def get_key_scheme(self, env: VectorEnv) -> KeyScheme:
        """Returns the scheme that projects `env.compute_keys(obs)` onto this dataset's key fields.

        Matching fields by name is insufficient: LangGround's `prey_in_fov` is not a field of `env`.
        """
        return KeyScheme.from_field_names(env, self.info.key_fields, self.info.presence_fields)

    def compute_keys(self, env: VectorEnv) -> tuple[tuple[str, ...], NDArray[Any]]:
        """Returns the key field names and each row's int64 codes, [rows, K].

        Without key fields, returns no names and the float32 observations, [rows, size].
        """
        if not self.info.key_fields:
            return (), np.stack(self.frame["observation"].to_numpy(), dtype=np.float32)
        scheme = self.get_key_scheme(env)
        codes = [encode_values(field, self.frame[field.name]) for field in scheme.fields]
        return scheme.names, np.stack(codes, axis=1)

    def check_env(self, env: VectorEnv) -> None:
        """Raises `InputError` unless the keys and sentences are valid for `env`."""
        if mismatch := _describe_mismatch(self.info, env):
            raise InputError(f"The dataset {self.name} was made for {mismatch}.")
        if not self.info.key_fields:
            stored_size = len(self.frame["observation"].iloc[0])
            expected_size = int(np.prod(env.observation_space.shape))
            if stored_size != expected_size:
                raise InputError(
                    f"The dataset {self.name} has observations of size {stored_size}, "
                    f"but {env.name} has observations of size {expected_size}."
                )

    def to_bytes(self) -> bytes:
        if self._cached_bytes is None:
            self._cached_bytes = parquet.encode_dataset(self.info, self.frame, self._texts)
        return self._cached_bytes

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "in memory") -> Self:
        dataset = cls(*parquet.decode_dataset(content, name), name)
        dataset._cached_bytes = content
        return dataset

    def save(self, path: str | Path) -> None:
        """Writes the dataset atomically.

        Args:
            path: The Parquet file to write. An existing file is overwritten.
        """
        write_atomically(Path(path), self.to_bytes())


def load_dataset(source: str | Path) -> Dataset:
    """Loads a dataset, or raises `InputError` if it is missing or corrupt.

    Args:
        source: The path of a Parquet file, or "builtin:NAME".

    Returns:
        The dataset, fully in memory.
    """
    name = str(source)
    path = Path(source).expanduser()
    if name.startswith(BUILTIN_PREFIX):
        builtin_paths = list_builtin_datasets()
        check_names("built-in dataset", [name], builtin_paths)
        path = builtin_paths[name]
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the dataset {name}: {error.strerror}.") from error
    return Dataset.from_bytes(content, name)


def list_builtin_datasets() -> dict[str, Path]:
    """Returns the paths of the packaged datasets, keyed by "builtin:NAME"."""
    return {
        BUILTIN_PREFIX + path.stem: path for path in sorted(BUILTIN_DIRECTORY.glob("*.parquet"))
    }


def find_builtin_dataset(env: VectorEnv) -> str | None:
    """Returns the "builtin:NAME" that is compatible with `env`, or None."""
    for name, path in list_builtin_datasets().items():
        if not _describe_mismatch(parquet.read_info(path), env):
            return name
    return None


def _describe_mismatch(info: DatasetInfo, env: VectorEnv) -> str | None:
    if info.game != env.name:
        return f"{info.game}, not for {env.name}"
    for setting in sorted((info.settings.keys() | env.settings.keys()) - _IGNORED_SETTINGS):
        dataset_value, env_value = info.settings.get(setting), env.settings.get(setting)
        if dataset_value != env_value:
            return f"{env.name} with {setting} {dataset_value!r}, not {env_value!r}"
    if bool(info.key_fields) != bool(env.key_fields):
        return f"a version of {env.name} with different key fields"
    return None
