"""One text column of a dataset, preprocessed for training."""

from functools import cached_property

from langcomm_data.dataset import Dataset
from langcomm_data.storage.texts import TextColumn
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.language.lookup import Lookup
from rllib_langcomm.language.space import LanguageSpace, Vectors
from rllib_langcomm.settings import Settings


class Grounding:
    """The dataset's `message` or `belief` sentences as unit vectors, and their lookup."""

    def __init__(
        self, dataset: Dataset, column: TextColumn, env: VectorEnv, settings: Settings
    ) -> None:
        self.lookup = Lookup(dataset, column, env, settings)
        self.is_annotated = bool(dataset.info.annotations)
        texts = self.lookup.texts
        self.sentences = texts.sentences
        self.space = LanguageSpace(texts.embeddings, settings.language_dim, settings.whiten)
        self.vectors = self.space(texts.embeddings)  # [sentences, language_dim]
        self.sentence_of_row = texts.index[self.lookup.rows]

    @cached_property
    def entry_means(self) -> Vectors:
        """The mean sentence vector of each lookup entry, [entries, language_dim]."""
        return self.lookup.compute_means(self.vectors, self.sentence_of_row)
