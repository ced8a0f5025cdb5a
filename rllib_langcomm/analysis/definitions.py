"""The name and the one-line definition of each metric that `analyze` reports."""

from langcomm_envs.vector_env import VectorEnv

TASK_DEFINITIONS = {
    "episode_len_mean": "Steps per episode",
    "success_rate": "Fraction of episodes that end in success",
    "episode_return_mean": "Sum of all agents' rewards in an episode",
}
INTERVENTION_DEFINITIONS = {
    "muted": "teammates' messages are dropped",
    "shuffled": "teammates' messages come from another episode",
    "roundtrip": "teammates' messages are replaced by codes that are shown with the same text",
}
TERM_DEFINITIONS = INTERVENTION_DEFINITIONS | {
    "constant": "the score of the best single message, sent always",
    "permuted": "the score with the messages in random order",
    "salient": "sent while every nullable key field has a value, as when the prey is in view",
    "exact": "the text allows only one value of each of those fields",
    "references": "the dataset's sentences for the speaker's true key",
}
TRANSLATION_DEFINITIONS = {
    "translation_coverage": "Fraction of sent messages shown with a sentence",
    "translation_precision": "Fraction of those sentences that are true of the speaker",
    "facts_coverage": "Fraction of sent messages shown with a sentence or with facts",
    "facts_precision": "Fraction of those texts that are true of the speaker",
    "false_statement_rate": "Fraction of sent messages shown with a false text",
    "translation_coverage_salient": "translation_coverage of salient messages",
    "translation_precision_salient": "translation_precision of salient messages",
    "facts_coverage_salient": "facts_coverage of salient messages",
    "facts_precision_salient": "facts_precision of salient messages",
    "facts_exact_salient": "Fraction of salient messages whose text is true and exact",
    "residual_bits": "Entropy of a code, given its sender and its text",
}
LANGUAGE_DEFINITIONS = {
    "translation_accuracy": "Fraction of sent messages shown with a true sentence",
    "translation_accuracy_salient": "translation_accuracy of salient messages",
    "cosine": "Cosine of a message's vector to the references",
    "sentence_cosine": "Raw cosine of its nearest sentence to the references",
    "bleu": "BLEU (0 to 1) of its nearest sentence",
    "held_out_cosine": "cosine on keys held out of training",
    "held_out_bleu": "bleu on keys held out of training",
    "belief_cosine": "cosine of predictions of a teammate's belief",
    "belief_accuracy": "Fraction of those nearest to a reference",
}
STRUCTURE_DEFINITIONS = {
    "topsim": "Rank correlation of distances: situations and meanings",
    "topsim_symbols": "Rank correlation of distances: situations and codes",
    "cmi_action": "Bits that a message has on a teammate's next action",
    "cmi_observation": "Bits that it has on a teammate's previous situation",
}
_OTHER_COUNTED_DEFINITIONS = {
    "reference_coverage": "Fraction of sent messages whose true key is in the dataset",
    "message_entropy": "Entropy in bits of one agent's messages, silence included",
}
_OTHER_DEFINITIONS = {
    "distinct_messages": "Number of different messages sent",
    "bits_per_step": "Bits that one agent sends in a step",
    "bits_per_episode": "Bits that one agent sends in an episode",
    "episodes": "Episodes run under each condition",
    "recorded_episodes": "Episodes on which the messages are scored",
    "env_steps": "Env steps of training",
}
_DEFINITIONS = (
    TASK_DEFINITIONS
    | TRANSLATION_DEFINITIONS
    | LANGUAGE_DEFINITIONS
    | STRUCTURE_DEFINITIONS
    | _OTHER_COUNTED_DEFINITIONS
    | _OTHER_DEFINITIONS
)
FIELD_ACCURACY_PREFIX = "translation_accuracy_by_"


def get_definition(name: str) -> str:
    """Returns the definition of a metric, or of its `muted_` or `_constant` control."""
    if name.startswith("muted_"):
        return f"{get_definition(name.removeprefix('muted_'))}, if {TERM_DEFINITIONS['muted']}"
    if name.endswith("_constant"):
        return TERM_DEFINITIONS["constant"].capitalize()
    if name.startswith(FIELD_ACCURACY_PREFIX):
        return f"translation_accuracy, judged on {name.removeprefix(FIELD_ACCURACY_PREFIX)} alone"
    return _DEFINITIONS.get(name, f"The env's own metric: mean {name.replace('_', ' ')}")


def list_metric_names(env: VectorEnv) -> list[str]:
    """Returns every name that `analyze` reports for any team, except the env's own metrics."""
    prefixes = [f"{intervention}_" for intervention in INTERVENTION_DEFINITIONS]
    field_names = [f"{FIELD_ACCURACY_PREFIX}{field.name}" for field in env.key_fields]
    names_and_suffixes = (
        (TASK_DEFINITIONS, [""]),
        (
            [prefix + name for prefix in prefixes for name in TASK_DEFINITIONS],
            ["", "_change_stderr"],
        ),
        (TRANSLATION_DEFINITIONS, ["", "_count"]),
        (["facts_precision"], ["_stderr"]),
        ([*LANGUAGE_DEFINITIONS, *field_names], ["", "_constant", "_count"]),
        (STRUCTURE_DEFINITIONS, ["", "_permuted", "_count"]),
        (_OTHER_COUNTED_DEFINITIONS, ["", "_count"]),
        (_OTHER_DEFINITIONS, [""]),
    )
    return [
        name + suffix
        for names, suffixes in names_and_suffixes
        for name in names
        for suffix in suffixes
    ]
