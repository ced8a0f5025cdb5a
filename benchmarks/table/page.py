"""Writes the results page from the CSV files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import nan
from pathlib import Path

import jinja2
import pandas as pd

from langcomm_data.storage.files import write_atomically
from table import entries, runner
from table.claims import CLAIMS, COINS_COLLECTED, EPISODE_LENGTH, SUCCESS_RATE, Claim
from table.estimates import (
    CONVERGENCE_THRESHOLD,
    HOLDS,
    NOT_RUN,
    REVERSED,
    EntryResults,
    compare_entries,
    compute_margin,
)
from table.plots import METHOD_NAMES, plot_learning_curves, plot_message_sizes
from table.reference_teams import RANDOM, SCRIPTED, list_reference_entries
from table.store import ResultStore

TABLE_DIRECTORY = Path(__file__).parent

# Each column is (heading, metric name, decimal places).
_COST_COLUMNS = (("Bits a step", "bits_per_step", 1), ("Seconds", "wall_s", 0))
_TASK_COLUMNS = (
    ("Steps", EPISODE_LENGTH, 2),
    ("Success", SUCCESS_RATE, 3),
    ("Steps, muted", f"muted_{EPISODE_LENGTH}", 1),
)
_LANGUAGE_COLUMNS = (
    ("Accuracy", "translation_accuracy", 3),
    ("Where it matters", "translation_accuracy_salient", 3),
    ("Cosine", "sentence_cosine", 2),
    ("BLEU", "bleu", 2),
    ("`topsim`", "topsim", 2),
)
_HELD_OUT_COLUMN = ("Held-out cosine", "held_out_cosine", 2)
TableColumn = tuple[str, str, int]


class ResultsPage:
    def __init__(self, store: ResultStore) -> None:
        self.entries = {(entry.task, entry.name): entry for entry in entries.list_entries()}
        all_entries = [*self.entries.values(), *list_reference_entries()]
        self.results_by_entry = {
            (entry.task, entry.name): EntryResults(entry.task, entry.name, store.get_rows(entry))
            for entry in all_entries
        }
        published = pd.read_csv(TABLE_DIRECTORY.parent / "published.csv", dtype=str)
        self.published = published.set_index(["game", "entry", "figure"])["value"].to_dict()
        sizes = [(bits, f"GLC, {bits} bits") for bits in entries.MESSAGE_SIZES] + [(32, "GLC")]
        self.results_by_bits = [
            (bits, self.results_by_entry["pp_v0", name]) for bits, name in sizes
        ]

    def render(self) -> str:
        environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True)
        template = environment.from_string(
            (TABLE_DIRECTORY / "page.md.j2").read_text(encoding="utf-8")
        )
        complete_count = sum(self.results_by_entry[key].is_complete for key in self.entries)
        return template.render(
            page=self,
            entries=entries,
            runner=runner,
            complete_count=complete_count,
            convergence_threshold=CONVERGENCE_THRESHOLD,
        )

    def format_budget(self, task: str) -> str:
        steps = self.entries[task, "LGToM" if task == "coin" else "GLC"].env_steps
        return f"{steps / 1e6:g} M"

    def format_methods(self, task: str) -> str:
        columns = (("Coins", COINS_COLLECTED, 1),) if task == "coin" else _TASK_COLUMNS
        return self._format_table(
            self._get_results(task, (*METHOD_NAMES, SCRIPTED, RANDOM)), (*columns, *_COST_COLUMNS)
        )

    def format_better_baselines(self, task: str) -> str:
        """Lists the baselines that outperform GLC or LG-ToM, even if no paper compares them."""
        metric, unit = (COINS_COLLECTED, "coins") if task == "coin" else (EPISODE_LENGTH, "steps")
        sentences = []
        for method in self._get_results(task, ("GLC", "LGToM")):
            better_names = [
                baseline.name
                for baseline in self._get_results(task, entries.BASELINES)
                if compare_entries(baseline, method, metric)[0] == HOLDS
                # Failure can shorten episodes, so a lower success rate disqualifies a baseline.
                and compare_entries(method, baseline, SUCCESS_RATE)[0] != HOLDS
            ]
            if better_names:
                sentences.append(
                    f"**{method.name} is beaten** in {unit} by {', '.join(better_names)}."
                )
        return " ".join(["Against the baselines:", *sentences]) if sentences else ""

    def format_language(self) -> str:
        tasks = [task for task in entries.TASK_TITLES if task != "coin"]
        rows = [row for task in tasks for row in self._get_results(task, ("GLC", "LangGround"))]
        return self._format_table(rows, _LANGUAGE_COLUMNS, include_task=True)

    def format_bits(self) -> str:
        return self._format_table(
            [row for _, row in self.results_by_bits], (*_TASK_COLUMNS[:2], *_LANGUAGE_COLUMNS[:2])
        )

    def format_glc_ablations(self) -> str:
        names = ("GLC", *(f"glc_{name}" for name in entries.GLC_ABLATIONS))
        return self._format_table(
            self._get_results("pp_v0", names),
            (_TASK_COLUMNS[0], _LANGUAGE_COLUMNS[0], *_LANGUAGE_COLUMNS[2:4]),
        )

    def format_tom_ablations(self) -> str:
        names = (*(f"lg_tom_{name}" for name in entries.TOM_ABLATIONS), "LGToM")
        return self._format_table(self._get_results("pp_v0", names), _TASK_COLUMNS)

    def format_grounding(self) -> str:
        names = (*(f"GLC, {percent}% grounded" for percent in entries.GROUNDED_PERCENTAGES), "GLC")
        columns = (
            *_TASK_COLUMNS[:2],
            _LANGUAGE_COLUMNS[0],
            *_LANGUAGE_COLUMNS[2:4],
            _HELD_OUT_COLUMN,
        )
        return self._format_table(self._get_results("pp_10x10", names), columns)

    def format_claims(self) -> str:
        rows = [
            (claim.text, entries.TASK_TITLES[task], verdict)
            for claim in CLAIMS
            for task in claim.tasks
            if (verdict := self._format_verdict(claim, task))
        ]
        if not rows:
            return "None can be judged yet."
        return _format_markdown_table(("Claim", "Game", "Here"), rows)

    def _format_verdict(self, claim: Claim, task: str) -> str:
        """Returns an empty string if none of the claim's comparisons has been run."""
        names_by_verdict, metric = defaultdict(list), claim.metric
        for name in claim.worse:
            pair = (self.results_by_entry[task, claim.better], self.results_by_entry[task, name])
            value, other_value = (
                float(self.published.get((task, row.name, metric), nan)) for row in pair
            )
            published_margin = compute_margin(value, other_value, metric)
            names_by_verdict[compare_entries(*pair, metric, published_margin)].append(name)
        if list(names_by_verdict) == [(NOT_RUN, "")]:
            return ""
        templates = {HOLDS: "**Holds** against {}.", REVERSED: "**Fails**: beaten by {}."}
        templates[NOT_RUN] = "Not run: {}."
        return " ".join(
            templates.get(verdict, f"Inconclusive against {{}}: {reason}.").format(", ".join(names))
            for (verdict, reason), names in sorted(names_by_verdict.items())
        )

    def _get_results(self, task: str, names: Iterable[str]) -> list[EntryResults]:
        return [
            self.results_by_entry[task, name]
            for name in names
            if (task, name) in self.results_by_entry
        ]

    def _format_table(
        self, rows: list[EntryResults], columns: tuple[TableColumn, ...], include_task: bool = False
    ) -> str:
        def format_label(row: EntryResults) -> str:
            return f"{row.name} on {row.task}" if include_task else row.name

        cells = [
            (format_label(row) + " †" * row.is_still_improving, *self._format_cells(row, columns))
            for row in rows
            if row.is_complete
        ]
        headings = ("", *(heading for heading, _, _ in columns))
        parts = [_format_markdown_table(headings, cells)] if cells else []
        if missing := [format_label(row) for row in rows if not row.is_complete]:
            parts.append(f"Not run yet: {'; '.join(missing)}.")
        return "\n\n".join(parts)

    def _format_cells(self, row: EntryResults, columns: tuple[TableColumn, ...]) -> Iterator[str]:
        for _, metric, decimals in columns:
            values, parts = row.get_values(metric), []
            if len(values):
                average = values.median() if metric == "wall_s" else values.mean()
                parts.append(f"{average:.{decimals}f}")
                is_cost = any(metric == name for _, name, _ in _COST_COLUMNS)
                error = row.compute_standard_error(metric)
                if not is_cost and round(error, decimals) > 0:
                    parts.append(f"± {error:.{decimals}f}")
                if len(values) < len(row.rows):
                    parts.append(f"of {len(values)} seeds")
            if len(control := row.get_values(f"{metric}_constant")):
                parts.append(f"({control.mean():.2f})")
            if published_value := self.published.get((row.task, row.name, metric)):
                parts.append(f"*[{published_value}]*")
            yield " ".join(parts)


def _format_markdown_table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def write_page(store: ResultStore, docs_directory: Path) -> None:
    page = ResultsPage(store)
    plot_learning_curves(page.results_by_entry, docs_directory / "images" / "curves.png")
    if all(results.is_complete for _, results in page.results_by_bits):
        plot_message_sizes(page.results_by_bits, docs_directory / "images" / "bits.png")
    write_atomically(docs_directory / "results.md", page.render().encode() + b"\n")
