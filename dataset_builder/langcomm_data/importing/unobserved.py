"""Masks key values that come from the env's state and are not in the agent's observation."""

from collections.abc import Mapping

from langcomm_envs.coin_game.spec import COLOURS
from langcomm_envs.keys import NULL
from langcomm_envs.vector_env import VectorEnv

_NO_COIN_CODE = len(COLOURS)


def mask_unobserved_fields(env: VectorEnv, codes: Mapping[str, int]) -> dict[str, int]:
    """Sets unobserved fields to NULL; otherwise no observation would map to the key."""
    unobserved_fields = _find_unobserved_fields(env, codes)
    return {name: NULL if name in unobserved_fields else code for name, code in codes.items()}


def _find_unobserved_fields(env: VectorEnv, codes: Mapping[str, int]) -> tuple[str, ...]:
    if env.name == "predator_prey":
        for agent_field, prey_field in (("row", "prey_row"), ("col", "prey_col")):
            has_both_fields = agent_field in codes and prey_field in codes
            distance = abs(codes[agent_field] - codes[prey_field]) if has_both_fields else 0
            if distance > env.settings["vision"] or codes.get(prey_field) == NULL:
                return ("prey_row", "prey_col")
    if env.name == "usar" and codes.get("bomb") == NULL:
        return ("colours",)
    if env.name == "coin_game" and codes.get("nearest_coin") == _NO_COIN_CODE:
        return ("direction", "distance")
    return ()
