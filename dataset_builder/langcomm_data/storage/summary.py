"""Summarizes a dataset as JSON values or as text."""

from typing import Any

from langcomm_data.dataset import Dataset
from langcomm_data.storage.coverage import count_situations
from langcomm_data.storage.samples import select_samples
from langcomm_data.storage.texts import TEXT_COLUMNS
from langcomm_envs.registry import ENVS, make_game

_INVALID_REPLY_RATE_THRESHOLD = 0.2


def summarize_dataset(dataset: Dataset) -> dict[str, Any]:
    """Returns the metadata and the row statistics, as JSON values."""
    info, frame, usage = dataset.info, dataset.frame, dataset.info.chat
    sentences = {column: dataset.texts(column).sentences for column in TEXT_COLUMNS}
    key_columns = list(info.key_fields)
    # An external env is not created, because a dataset file must not cause an import.
    env = make_game(info.game, info.settings) if info.game in ENVS else None
    if env and not info.situations:
        info = info.model_copy(update={"situations": count_situations(env, dataset)})
    samples = select_samples(dataset, env)
    return {
        **info.model_dump(mode="json"),
        "rows": len(frame),
        "bytes": len(dataset.to_bytes()),
        "embedding_dim": dataset.embedding_dim,
        "distinct_keys": len(frame[key_columns].drop_duplicates()) if key_columns else None,
        "distinct_messages": len(sentences["message"]),
        "distinct_beliefs": len(sentences["belief"]),
        "description_rows": int(dataset.description_mask.sum()),
        "invalid_rows": int(frame["invalid"].sum()),
        "invalid_reply_rate": usage.invalid_replies / usage.replies if usage else None,
        "samples": {name: [sample.sentence for sample in samples[name]] for name in samples},
        "sample_situations": {
            name: [sample.situation for sample in samples[name]] for name in samples
        },
    }


def format_summary(dataset: Dataset) -> str:
    summary, info = summarize_dataset(dataset), dataset.info
    settings = ", ".join(f"{name} {value}" for name, value in info.settings.items())
    lines = [
        ("Env", f"{info.game} ({settings or 'no settings'})"),
        ("Source", info.format_source()),
        (
            "Size",
            f"{summary['rows']:,} rows ({summary['description_rows']:,} descriptions), "
            f"{summary['bytes'] / 1e6:.2f} MB; "
            f"{summary['distinct_messages']:,} distinct messages, "
            f"{summary['distinct_beliefs']:,} distinct beliefs",
        ),
        ("Embedder", f"{info.embedder}, {summary['embedding_dim']} dimensions"),
        ("Key", ", ".join(info.key_fields) or "the observation"),
    ]
    lines += _list_coverage_lines(summary)
    if results := info.results:
        metrics = {
            "steps": results.episode_len_mean,
            "return": results.episode_return_mean,
            "success": results.success_rate,
            **results.metrics,
        }
        means = [f"{name} {value:.2f}" for name, value in metrics.items() if value is not None]
        lines.append(("Team", f"{results.episodes:,} episodes; mean {', '.join(means)}"))
    if usage := info.chat:
        invalid = f"{usage.invalid_replies:,} invalid ({summary['invalid_reply_rate']:.0%})"
        fallbacks = f"{summary['invalid_rows']:,} turns used a fallback action"
        temperature = "rejected by the server" if usage.temperature_refused else usage.temperature
        lines += [
            ("Replies", f"{usage.replies:,}, of which {invalid}; {fallbacks}"),
            (
                "Tokens",
                f"{usage.prompt_tokens:,} prompt, {usage.completion_tokens:,} completion"
                if usage.total_tokens
                else "not reported by the server",
            ),
            ("Temperature", str(temperature)),
        ]
    for name, texts in summary["samples"].items():
        for text, situation in zip(texts, summary["sample_situations"][name], strict=True):
            lines.append((name.title(), text))
            if not situation.endswith(text):  # with `describe`, the sentence is the key
                lines.append(("", f"({situation})"))
    lines += [("Warning", warning) for warning in _list_warnings(summary)]
    return "\n".join(f"{label:<12} {text}" for label, text in lines)


def _list_coverage_lines(summary: dict[str, Any]) -> list[tuple[str, str]]:
    lines = []
    if situations := summary["situations"]:
        total_kind = "" if situations["exhaustive"] else " known"
        for label, counts in ("Situations", situations["all"]), ("Salient", situations["salient"]):
            if counts:
                total = f"of {counts['total']:,}{total_kind}"
                text = (
                    f"{counts['covered']:,} {total} have a sentence, "
                    f"{counts['described']:,} {total} a description"
                )
                lines.append((label, text))
    elif summary["distinct_keys"]:
        lines.append(("Situations", f"{summary['distinct_keys']:,}; the total is not stored"))
    if coverage := summary["coverage"]:
        fractions = (
            f"{coverage['key']:.0%} of a random team's turns "
            f"({coverage['key_and_action']:.0%} with the action)"
        )
        lines.append(("Coverage", fractions))
    return lines


def _list_warnings(summary: dict[str, Any]) -> list[str]:
    warnings = []
    if (summary["invalid_reply_rate"] or 0) > _INVALID_REPLY_RATE_THRESHOLD:
        warnings.append(
            f"More than {_INVALID_REPLY_RATE_THRESHOLD:.0%} of the replies were invalid. "
            "Try a more capable model."
        )
    if summary["results"] and summary["results"]["success_rate"] == 0:
        warnings.append("The team's success rate is 0.")
    if not summary["distinct_messages"] and not summary["distinct_beliefs"]:
        warnings.append("The dataset has no sentences, so it provides no grounding targets.")
    elif not summary["description_rows"]:
        warnings.append(
            "The dataset has no descriptions, so no message can be shown as a sentence. "
            "`langcomm dataset annotate --dataset` adds them."
        )
    return warnings
