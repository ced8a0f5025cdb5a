"""The column names of a batch. B is envs, T time steps, N agents, and U distinct rows.

A column that RLlib also defines has RLlib's name. A column marked `IndexedTensor` is stored once
per distinct observation (see `networks.indexed_tensor`).
"""

# Recorded during a rollout.
OBS = "obs"  # [B, T, N, ...]
ACTION_MASK = "action_mask"  # [B, T, N, actions]
MASK = "agent_mask"  # [B, T, N]; False for padding and for an agent that is done
FIRST = "first"  # [B, T]; True at an episode's first step
ACTIONS = "actions"  # [B, T, N]; continuous ones are [B, T, N, actions]
ACTION_LOGP = "action_logp"  # [B, T, N]
MESSAGES = "messages"  # [B, T, N, message_dim], as transmitted; zeros mean no message
BITS = "bits"  # [B, T, N]
NOISE = "noise"  # [B, T, N, noise_width]; the speaker's uniform samples, stored for replay
CHOICES = "choices"  # [B, T, N]; a sampled gate or token, where 0 means no message
CHOICE_LOGP = "choice_logp"  # [B, T, N]
SAMPLING_LOG_POLICY = "drawn_from"  # [B, T, N, choices]; `CHOICE_LOG_POLICY` at sampling time
VF_PREDS = "vf_preds"  # [B, T, N, critics]; critic 0 is for actions, 1 for messages
NEXT_VF_PREDS = "next_vf_preds"  # [B, T, N, critics]; of the next observation, before a reset
REWARDS = "rewards"  # [B, T, N]
EVENTS = "events"  # [B, T, N, events]
TERMINATEDS = "terminateds"  # [B, T, N]
TRUNCATEDS = "truncateds"  # [B, T, N]
STATE_IN = "state_in"  # the recurrent state (see below) before the first step
STATE_OUT = "state_out"

RECORDED = frozenset(
    {OBS, ACTION_MASK, MASK, FIRST, ACTIONS, ACTION_LOGP, MESSAGES, BITS, NOISE, VF_PREDS}
    | {NEXT_VF_PREDS, REWARDS, EVENTS, TERMINATEDS, TRUNCATEDS, STATE_IN}
)

# Only in the batches of the stock pipelines.
RAW_OBS = "raw_obs"  # [B, T, N, ...]; `OBS` as the env returned it, before a user's connectors
PRESENT = "present"  # [B, T, N]; all active agents, where `MASK` has only the trained one

# The keys of a team's recurrent state.
HIDDEN_STATE = "belief"  # [B, N, hidden]
IN_FLIGHT = "in_flight"  # [B, N, message_dim]; sent at the previous step, not yet received
LAST_ACTION = "last_action"  # [B, N]

# Computed by the network.
FEATURES = "features"  # IndexedTensor [U, hidden]
HEARD = "heard"  # IndexedTensor [U, hidden]; the listener's output, per agent or per team
BELIEFS = "beliefs"  # [B, T, N, hidden]; the hidden state after each step
LOG_POLICY = "log_policy"  # [B, T, N, actions]; but see `networks.actions.Gaussian`
VALUES = "values"  # [B, T, N, critics]
SOURCE = "source"  # IndexedTensor [U, hidden]; the speaker's input
CODES = "codes"  # IndexedTensor [U, message_dim]; the ungated message, with its gradient
CHOICE_LOG_POLICY = "choice_log_policy"  # [B, T, N, choices]
TOKENS = "tokens"  # [B, T, N]; `CHOICES`, where they are the whole message
COMPLEXITY = "complexity"  # [B, T, N]
QUANTIZATION = "quantization"  # [B, T, N]
REPLAY_MEANINGS = "replay_meanings"  # IndexedTensor [U, language]; `MEANINGS` of `REPLAY_OBS`

COMPUTED = frozenset({FEATURES, BELIEFS, LOG_POLICY, VALUES, REPLAY_MEANINGS})

# Computed by the heads of the loss terms.
MEANINGS = "meanings"  # IndexedTensor [U, language]; phi of the codes
DECODED = "decoded"  # IndexedTensor [U, hidden]
PREDICTED_BELIEFS = "predicted_beliefs"  # [B, T, N, N - 1, language or hidden]

# Added by the Learner connectors.
TRAINING_REWARDS = "training_rewards"  # [B, T, N]
INFLUENCE = "influence"  # [B, T, N]
ADVANTAGES = "advantages"  # [B, T, N, critics]
VALUE_TARGETS = "value_targets"  # [B, T, N, critics]
MESSAGE_LOOKUP_INDICES = "message_lookup_indices"  # [B, T, N, 2]; the lookup's key and entry
BELIEF_LOOKUP_INDICES = "belief_lookup_indices"  # [B, T, N, 2]; the lookup's key and entry
MESSAGE_TARGETS = "message_targets"  # [B, T, N, language]; zeros for a lookup miss
BELIEF_TARGETS = "belief_targets"  # [B, T, N, language]; zeros for a lookup miss
TOKEN_TARGETS = "token_targets"  # [B, T, N, choices]; zeros for a lookup miss
REPLAY_OBS = "replay_obs"  # [B, 1, N, ...]; observations of earlier batches
REPLAY_TARGETS = "replay_targets"  # [B, 1, N, language]
POSITIVE_MASK = "positive_mask"  # [B, T, T]; True for same-episode steps within the window
