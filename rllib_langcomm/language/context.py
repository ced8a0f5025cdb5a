"""The settings, env and dataset that the components of one run share."""

from functools import cached_property

from langcomm_data.dataset import Dataset, find_builtin_dataset, load_dataset
from langcomm_data.storage.texts import TextColumn
from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.language.grounding import Grounding
from rllib_langcomm.settings import Settings


class RunContext:
    """Gives connectors and analyses the run's settings, env and lazily loaded dataset.

    Args:
        settings: The run's settings.
        env: An instance of the run's env, used for its spaces and metadata.
    """

    def __init__(self, settings: Settings, env: VectorEnv) -> None:
        self.settings, self.env = settings, env
        self._groundings: dict[TextColumn, Grounding] = {}

    @cached_property
    def dataset(self) -> Dataset:
        """The dataset, loaded on first access. A process that lacks the file assigns it instead."""
        source = self.settings.dataset or find_builtin_dataset(self.env)
        if source is None:
            raise InputError(
                "This method requires a language dataset, but no built-in dataset matches "
                f"{self.env.name} with {dict(self.env.settings)}. Create one with "
                "`langcomm dataset collect` or `langcomm dataset annotate` and set `dataset`, "
                "or set `language_weight` (and LG-ToM's `tom_weight` and `influence_weight`) to 0."
            )
        dataset = load_dataset(source)
        dataset.check_env(self.env)
        return dataset

    def require_column(self, column: TextColumn) -> None:
        """Raises `InputError` if the dataset has no text in `column`."""
        if not len(self.dataset.texts(column).sentences):
            name = self.settings.dataset or "for this env"
            raise InputError(
                f"This method requires a `{column}` column, but dataset {name} has none."
            )

    def get_grounding(self, column: TextColumn) -> Grounding:
        """Returns the sentence vectors and the lookup of one dataset column.

        Args:
            column: "message" or "belief".

        Returns:
            The column's `Grounding`, which is built once and cached.
        """
        if column not in self._groundings:
            self._groundings[column] = Grounding(self.dataset, column, self.env, self.settings)
        return self._groundings[column]
