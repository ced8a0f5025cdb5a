"""A dataset's descriptions: the rows with no action, which state only what an agent observes."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from langcomm_data.dataset import Dataset
from langcomm_envs.keys import NULL
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.utils.unique_rows import canonicalize_rows, find_unique_rows


class Descriptions:
    """The distinct descriptions, and the dataset keys of which each is true."""

    def __init__(self, dataset: Dataset, env: VectorEnv) -> None:
        frame = dataset.frame
        texts = frame["message"].fillna(frame["belief"])
        rows = np.flatnonzero(frame["action"].isna() & texts.notna() & ~frame["invalid"])
        self._scheme = dataset.get_key_scheme(env)
        sentence_of_row, sentences = pd.factorize(texts.iloc[rows])
        self.sentences: list[str] = sentences.tolist()
        self._key_ids: dict[bytes, int] = {}
        key_of_row = [
            self._key_ids.setdefault(key.tobytes(), len(self._key_ids))
            for key in canonicalize_rows(dataset.compute_keys(env)[1][rows])
        ]
        # The extra last row is that of `NULL`, a key with no description.
        shape = (len(self._key_ids) + 1, len(self.sentences))
        self.truth = sparse.csr_array((np.ones(len(rows)), (key_of_row, sentence_of_row)), shape)
        """[key ids, sentences]: positive where the dataset has the sentence under the key."""

    def find_key_ids(self, obs: NDArray[Any], keys: Indices) -> Indices:
        """Returns the exact key id, or `NULL`, of M observations with these env keys."""
        dataset_keys = self._scheme.project(keys) if self._scheme.fields else obs
        dataset_keys = canonicalize_rows(dataset_keys)
        unique_rows, inverse = find_unique_rows(dataset_keys)
        key_ids = [self._key_ids.get(key.tobytes(), NULL) for key in dataset_keys[unique_rows]]
        return np.array(key_ids, dtype=np.int64)[inverse]
