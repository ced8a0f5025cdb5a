"""Scores the text that users are shown against the speaker's true key."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rllib_langcomm.analysis.information import estimate_entropy
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.analysis.references import count_pairs
from rllib_langcomm.analysis.sample_counts import compute_counted_mean, compute_counted_metric
from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.analysis.symbols import has_continuous_messages
from rllib_langcomm.analysis.translated_messages import TranslatedMessages
from rllib_langcomm.language.descriptions import Descriptions
from rllib_langcomm.language.lookup import Indices


def compute_truth_metrics(record: Interactions, translated: TranslatedMessages) -> Metrics:
    """Returns the coverage and precision of the sentences, and of whatever is displayed."""
    is_true, metrics = translated.is_true, Metrics()
    sent, salient = record.sent, record.sent & record.salient
    has_meaning = translated.map_translations(lambda each: each.has_meaning)
    for prefix, is_shown in (
        ("translation", translated.map_translations(lambda each: each.sentence is not None)),
        ("facts", has_meaning),
    ):
        for suffix, mask in (("", sent), ("_salient", salient)):
            metrics |= compute_counted_mean(f"{prefix}_coverage{suffix}", is_shown[mask])
            metrics |= compute_counted_mean(f"{prefix}_precision{suffix}", is_true[mask & is_shown])
    if metrics["facts_precision"] is not None:
        rows, agents = np.nonzero(sent & has_meaning)
        metrics["facts_precision_stderr"] = _compute_clustered_error(
            is_true[rows, agents], record.episode[rows]
        )
    is_exact = _find_exact_translations(record, translated)[translated.translation_indices]
    metrics |= compute_counted_mean("facts_exact_salient", (is_true & is_exact)[salient])
    return metrics | compute_counted_mean("false_statement_rate", ~is_true[sent])


def compute_accuracy_metrics(
    record: Interactions, translated: TranslatedMessages, descriptions: Descriptions | None
) -> Metrics:
    """Returns `translation_accuracy` and its variants. The control is the best single sentence."""
    situations, fields = translated.situations, record.env.key_fields
    situation_ids = np.arange(len(situations))
    has_sentence = [[each.sentence is not None] for each in translated.translations]
    # Each is [situations, sentences], and positive where the sentence is true.
    blocks = [sparse.csr_array((translated.truth & has_sentence).T).astype(np.float32)]
    if descriptions is not None:
        blocks.append(descriptions.truth[situations[:, -1]])
    field_groups = [np.unique(codes, return_inverse=True)[1] for codes in situations.T[:-1]]
    blocks += [
        count_pairs(situation_ids, groups, (len(groups), groups.max() + 1))
        for field, groups in zip(fields, field_groups, strict=True)
        if field.is_sentence
    ]
    truth = sparse.hstack(blocks, format="csr")

    def compute_accuracy(mask: NDArray[np.bool_], group_of_situation: Indices) -> list[float]:
        """A sentence counts as true in a group if it is true in any of the group's situations."""
        shape = (int(group_of_situation.max()) + 1, len(situations))
        group_truth = (count_pairs(group_of_situation, situation_ids, shape) @ truth).sign()
        groups = group_of_situation[translated.situation_indices[mask]]
        true_count = np.count_nonzero(group_truth[groups, translated.translation_indices[mask]])
        best_count = (np.bincount(groups, minlength=shape[0]) @ group_truth).max()
        return [true_count / len(groups), float(best_count / len(groups))]

    variants = {
        "": (record.sent, situation_ids),
        "_salient": (record.sent & record.salient, situation_ids),
    } | {
        f"_by_{field.name}": (record.sent, groups)
        for field, groups in zip(fields, field_groups, strict=True)
    }
    metrics = Metrics()
    for suffix, (mask, groups) in variants.items():
        name, compute = f"translation_accuracy{suffix}", partial(compute_accuracy, mask, groups)
        metrics |= compute_counted_metric(name, int(mask.sum()), compute, "constant")
    return metrics


def compute_residual_bits(
    record: Interactions, translated: TranslatedMessages, symbols: Indices
) -> Metrics:
    """Returns H(code | displayed text, sender) of the sent messages; nothing for floats."""
    if has_continuous_messages(record) or not record.sent.any():
        return {}
    sent = record.sent
    condition = translated.text_ids[sent], np.nonzero(sent)[1]
    bits = estimate_entropy(*condition, symbols[sent]) - estimate_entropy(*condition)
    return compute_counted_metric("residual_bits", int(sent.sum()), lambda: [max(bits, 0.0)])


def _compute_clustered_error(samples: NDArray[np.bool_], episodes: Indices) -> float | None:
    """Returns the standard error of the mean, where only whole episodes are independent."""
    episode_count = len(np.unique(episodes))
    if episode_count < 2:
        return None
    residuals = np.bincount(episodes, samples - samples.mean())
    return float(
        np.sqrt(residuals @ residuals * episode_count / (episode_count - 1)) / len(samples)
    )


def _find_exact_translations(
    record: Interactions, translated: TranslatedMessages
) -> NDArray[np.bool_]:
    """Returns whether each translation's text allows only one value of every nullable field."""
    indices = [index for index, field in enumerate(record.env.key_fields) if field.nullable]
    codes = translated.situations[:, indices]
    return np.array(
        [
            all(len(translation.facts.value_codes.get(index, ())) == 1 for index in indices)
            if translation.sentence is None
            # A sentence may be less specific than its code's facts, and only it is displayed.
            else bool((codes[is_true] == codes[is_true.argmax()]).all())
            for translation, is_true in zip(translated.translations, translated.truth, strict=True)
        ]
    )
