"""Converts between one agent's own spaces and the padded spaces that its team shares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from langcomm_envs.errors import InputError

_MASK_KEY = "action_mask"


class AgentSpaces:
    """The validated spaces of one agent. `observation_space` excludes the action mask."""

    def __init__(self, env: ParallelEnv, agent_id: Any) -> None:
        self.agent_id = agent_id
        self.action_space = action_space = env.action_space(agent_id)
        self.continuous = (
            isinstance(action_space, spaces.Box) and np.dtype(action_space.dtype).kind == "f"
        )
        if not self.continuous and not isinstance(action_space, spaces.Discrete):
            raise InputError(
                "The action space must be Discrete or a Box of floats, "
                f"but {agent_id} has {action_space}."
            )
        self.action_dim = spaces.flatdim(action_space)
        self.observation_space = space = env.observation_space(agent_id)
        self._mask_in_observation = isinstance(space, spaces.Dict) and _MASK_KEY in space.spaces
        if self._mask_in_observation:
            self.observation_space = spaces.Dict(
                {key: space[key] for key in space if key != _MASK_KEY}
            )
        if not self.observation_space.is_np_flattenable:
            raise InputError(f"The observation space of {agent_id} has no fixed size: {space}.")
        self.observation_dim = spaces.flatdim(self.observation_space)

    def get_action_mask(self, obs: Any, info: Mapping[str, Any]) -> Any:
        """Returns the mask from `obs` or `info` (PettingZoo's two conventions), or else True."""
        mask = obs[_MASK_KEY] if self._mask_in_observation else info.get(_MASK_KEY)
        # An all-False mask, as in a final observation, would leave the policy undefined.
        return mask if mask is not None and np.any(mask) else True

    def to_env_action(self, action: NDArray[Any], action_mask: NDArray[np.bool_]) -> Any:
        """Converts `action`, an index or vector in the team's padded space, to `action_space`."""
        if self.continuous:
            return self._rescale_action(action[: self.action_dim].reshape(self.action_space.shape))
        # If a teammate is continuous, `action` is a vector with one score per discrete action.
        index = np.where(action_mask, action, -np.inf).argmax() if action.ndim else action
        if index >= self.action_dim:
            raise InputError(f"Action {index} is out of range for {self.agent_id}.")
        return int(self.action_space.start + index)

    def _rescale_action(self, action: NDArray[Any]) -> NDArray[Any]:
        """Maps [-1, 1] to the bounds of each dimension that has both, and clips to the Box."""
        box = self.action_space
        bounded = box.bounded_below & box.bounded_above
        low, high = np.where(bounded, box.low, -1.0), np.where(bounded, box.high, 1.0)
        rescaled = (high + low) / 2 + action * (high - low) / 2
        return rescaled.clip(box.low, box.high).astype(box.dtype)
