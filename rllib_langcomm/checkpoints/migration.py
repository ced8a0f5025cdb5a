"""Maps the names in version 1 checkpoints to the current ones.

RLlib restores weights with `strict=False`, so a key without a migration would silently keep its
random initial value.
"""

import re
from collections.abc import Mapping

_RENAMED = {
    # Submodules of `Agent`.
    "seen_drive": "observation_projection",
    "own_drive": "agent_action_embedding",
    "heard_drive": "message_projection",
    # Submodules of the `TheoryOfMind` head.
    "predicted_beliefs.seen": "predicted_beliefs.observation_layer",
    "predicted_beliefs.heard": "predicted_beliefs.message_layer",
    "predicted_beliefs.seat": "predicted_beliefs.agent_embedding",
    "predicted_beliefs.token": "predicted_beliefs.token_embedding",
    # The only built-in connector with state.
    "Remembered": "SampleObservationReplay",
}
_OLD_NAME = re.compile(rf"\b({'|'.join(map(re.escape, _RENAMED))})\b")


def migrate_keys[ValueT](state: Mapping[str, ValueT]) -> dict[str, ValueT]:
    """Returns `state`, keyed by parameter or connector name, under the current names."""
    return {_OLD_NAME.sub(lambda match: _RENAMED[match[0]], key): state[key] for key in state}
