"""Every setting of a method, with its type, default and meaning, declared once."""

import textwrap
from collections.abc import Mapping
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from langcomm_envs.validation import parse_model

Weight = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Dimension = Annotated[int, Field(ge=1, le=8192)]


def _convert_path_to_string(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else value


def _check_schedule(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if len(points) < 2 or points[0][0] != 0 or any(a[0] >= b[0] for a, b in pairwise(points)):
        raise ValueError(
            "a schedule is two or more [env step, value] pairs, increasing from step 0"
        )
    return points


Schedule = Weight | Annotated[list[tuple[Weight, Weight]], AfterValidator(_check_schedule)]
"""A number, or [env step, value] pairs with linear interpolation, as in RLlib."""


class Settings(BaseModel):
    """The settings that this package reads. A method's config overrides some of the defaults.

    To add a setting, subclass this and name the subclass as the config's `settings_class`.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    # Sampling and optimisation, under RLlib's names.
    num_envs_per_env_runner: int = Field(256, ge=1, le=65_536)
    """Envs that a runner steps in one batch."""
    rollout_fragment_length: int = Field(16, ge=1, le=4096)
    """Steps of each env in a fragment, which is the length of backpropagation through time."""
    train_batch_size: int = Field(4096, ge=1, le=2**24)
    """Env steps in an update, over all learners. `train_batch_size_per_learner` works too."""
    minibatch_size: int = Field(1024, ge=1)
    """Env steps in a gradient step, or the whole batch where that is smaller."""
    num_epochs: int = Field(1, ge=1)
    """Passes over each batch."""
    lr: Schedule = 6e-3
    """The learning rate."""
    gamma: Fraction = 0.97
    """The discount."""
    lambda_: Fraction = 0.8
    """GAE's lambda; `lambda` in a file."""
    clip_param: float = Field(0.2, gt=0)
    """PPO's clip on the probability ratio."""
    vf_loss_coeff: Schedule = 0.5
    """The weight of the critics' loss."""
    entropy_coeff: Schedule = 0.01
    """The weight of the actions' entropy bonus."""
    grad_clip: Annotated[float, Field(gt=0)] | None = 0.5
    """The largest gradient norm of one network."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """Seeds the initial weights, the envs and all sampling."""

    policy_loss: Literal["ppo", "a2c", "reinforce"] = "ppo"
    """`a2c` and `reinforce` need one epoch, and `reinforce` a lambda of 1."""
    optimizer_name: Literal["muon", "adam", "rmsprop"] = "muon"
    """`muon` uses Muon for the hidden layers' matrices and Adam for the rest."""
    weight_decay: Weight = 0.0
    """Decoupled decay of the matrices that Muon trains, which preserves plasticity."""
    bfloat16: bool = True
    """Lets the learner multiply matrices of 128 or wider in bfloat16, on a CPU that has it.
    In a CUDA graph, it allows TF32."""
    centre_values: bool = True
    """Solves for the values' common constant in each batch, which the critic need not learn."""
    reward_weights: dict[str, float] | None = None
    """The training reward's weights over `reward`, `step` and events; by default the env's."""
    team_reward: Fraction = 0.0
    """The fraction of an agent's training reward that is the team's mean."""

    # The agent network.
    hidden_size: Dimension = 64
    """The size of the features and of the GRU."""
    encoder: Literal["mlp", "conv"] = "mlp"
    """`conv` is LG-ToM's three convolutions, for images; `mlp` is far cheaper on a CPU."""
    head_layers: int = Field(1, ge=0, le=8)
    """Hidden layers between the GRU and the action and value outputs."""
    share_weights: bool | None = None
    """One network for all agents; by default, where the env is cooperative."""

    # The channel.
    speaker: str = "none"
    """`none`, `binary`, `continuous`, `vq_vib` or `prototypes`."""
    speak_from: Literal["observation", "belief"] = "observation"
    """What the speaker reads: the observation's feature or the GRU's state."""
    message_size: Dimension = 32
    """Bits of a `binary` message, floats of a `continuous` one, or a `vq_vib` code's size."""
    vocabulary_size: int = Field(10, ge=2, le=4096)
    """The number of tokens of `prototypes` and `vq_vib`."""
    gate: bool = False
    """Lets a `continuous` or `prototypes` speaker learn to stay silent."""
    differentiable_channel: bool = True
    """Lets a listener's loss reach the speaker."""
    listener: str = "concat"
    """`concat` reads every sender's message in its own slot; `mean` averages the teammates'."""
    rounds: int = Field(0, ge=0, le=16)
    """Exchanges within a step, as in InfoPG. With 0, a message arrives in the next step."""

    # Language.
    dataset: Annotated[str, BeforeValidator(_convert_path_to_string)] | None = None
    """A dataset file or `builtin:NAME`; by default, the built-in one that fits the env."""
    lookup: Literal["exact", "nearest"] = "exact"
    """`exact` takes a miss as no target; `nearest` takes the closest key."""
    whiten: bool = True
    """Centres and whitens the embeddings. The papers use them raw."""
    language_dim: Dimension = 256
    """The principal components of the embeddings that are kept, and so phi's output size."""
    language_map: Literal["mlp", "identity"] = "mlp"
    """phi: a three-layer network, or nothing, so that the message is itself the embedding."""
    grounded_fraction: Fraction = 1.0
    """The fraction of the dataset's keys that give targets."""

    # Loss terms and rewards. A method lists the ones that it has, and a weight of 0 removes one.
    language_weight: Schedule = 0.0
    """The weight of the alignment loss, or of the token's supervised loss in LG-ToM."""
    rehearsal: Weight = 0.3
    """GLC's alignment loss on replayed observations, as a fraction of `language_weight`."""
    token_smoothing: Fraction = 0.02
    """The label smoothing of a token's target, which keeps every token in use."""
    reconstruction_weight: Schedule = 0.0
    """The weight of the autoencoder's loss."""
    contrastive_weight: Schedule = 0.0
    """The weight of the contrastive loss."""
    contrastive_window: int = Field(5, ge=0)
    """How many steps apart a positive may be."""
    contrastive_temperature: float = Field(0.1, gt=0)
    """The contrastive loss's rho."""
    contrastive_limit: int = Field(384, ge=2, le=16_384)
    """The contrastive loss reads as many of a minibatch's envs as hold this many messages."""
    complexity_weight: Schedule = 0.0
    """The weight of VQ-VIB's KL divergence from its prior."""
    quantization_weight: Schedule = 0.0
    """The weight of VQ-VIB's codebook and commitment loss."""
    message_policy_weight: Schedule = 0.0
    """The weight of the policy loss of a gate or token."""
    message_entropy_coeff: Schedule = 0.0
    """The weight of the entropy bonus of a gate or token."""
    message_task_weight: Weight = 1.0
    """The task reward's weight in the message head's reward."""
    message_team_reward: Fraction | None = None
    """`team_reward` for the message head; by default 1 in a cooperative env, else 0."""
    influence_weight: Weight = 0.0
    """The counterfactual reward's weight in the message head's reward."""
    influence: Literal["predicted_beliefs", "true_beliefs", "true_actions"] = "predicted_beliefs"
    """What a token is to change: the ToM model's prediction, or a teammate's state or policy."""
    tom_weight: Schedule = 0.0
    """The weight of the theory-of-mind model's loss."""
    tom_target: Literal["language", "true_beliefs"] = "language"
    """What that model predicts: the dataset's described beliefs, or teammates' GRU states."""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Returns validated settings, or raises `InputError` for the first invalid value."""
        return parse_model(cls, values, "setting")

    @classmethod
    def describe_fields(cls, defaults: Mapping[str, Any]) -> str:
        """Returns a docstring entry for each field, with `defaults` replacing its own default."""
        entries = (
            f"{name} (default {defaults.get(name, field.default)!r}): {field.description or ''}"
            for name, field in cls.model_fields.items()
        )
        return "\n".join(
            textwrap.fill(entry, 88, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for entry in entries
        )

    def at(self, name: str, env_steps: float) -> float:
        """Returns the value of a scheduled setting after `env_steps`."""
        schedule = getattr(self, name)
        if isinstance(schedule, list):
            steps, values = zip(*schedule, strict=True)
            return float(np.interp(env_steps, steps, values))
        return float(schedule)

    def is_on(self, name: str) -> bool:
        """Returns whether a scheduled setting is ever above 0."""
        schedule = getattr(self, name)
        return any(value for _, value in schedule) if isinstance(schedule, list) else schedule > 0
