"""The results page matches the CSV files, and reports only statistically supported verdicts."""

from itertools import product
from pathlib import Path

import pandas as pd
import pytest

from rllib_langcomm.tune.algorithms import build_config
from table.claims import CLAIMS, EPISODE_LENGTH
from table.entries import SEEDS, TASK_TITLES, list_entries, make_baseline_entry
from table.estimates import (
    BELOW_PUBLISHED,
    HOLDS,
    INCONCLUSIVE,
    NOT_RUN,
    OVERLAP,
    REVERSED,
    EntryResults,
    compare_entries,
)
from table.page import ResultsPage, write_page
from table.store import ResultStore

ROOT = Path(__file__).parents[2]
FLAT_CURVE, FALLING_CURVE = "9 " * 10, "9 9 9 9 9 9 9 9 8 8"
ENTRIES = {(entry.task, entry.name): entry for entry in list_entries()}


def make_results(*values, metric=EPISODE_LENGTH, curve=FLAT_CURVE):
    return EntryResults("pp_v0", "entry", pd.DataFrame({metric: values, "curve": curve}))


@pytest.mark.parametrize(
    ("baseline", "verdict"),
    [
        (make_results(12.0, 12.1, 12.2), HOLDS),
        (make_results(8.0, 8.1, 8.2), REVERSED),
        (make_results(10.2, 10.4, 10.6), INCONCLUSIVE),
        (make_results(12.0, 12.1, 12.2, curve=FALLING_CURVE), INCONCLUSIVE),
        (make_results(12.0, 12.1), NOT_RUN),
    ],
)
def test_verdict_requires_three_seeds_convergence_and_disjoint_intervals(baseline, verdict):
    assert compare_entries(make_results(10.0, 10.1, 10.2), baseline, EPISODE_LENGTH)[0] == verdict


@pytest.mark.parametrize(
    ("baseline", "published_margin", "reason"),
    [
        (make_results(10.1, 10.2, 10.3), 0.7, BELOW_PUBLISHED),
        (make_results(10.1, 10.2, 10.3), 0.5, OVERLAP),
        (make_results(10.1, 10.2, 10.3), float("nan"), OVERLAP),
        (make_results(10.1, 10.2, 10.3, curve=FALLING_CURVE), 0.7, OVERLAP),
    ],
)
def test_overlap_excludes_only_margins_wider_than_the_intervals(baseline, published_margin, reason):
    # Each interval's half-width is 0.25, so the margin is at most 0.6.
    results = make_results(10.0, 10.1, 10.2)
    assert compare_entries(results, baseline, EPISODE_LENGTH, published_margin) == (
        INCONCLUSIVE,
        reason,
    )


def test_higher_success_rate_is_better():
    high, low = (
        make_results(rate, rate, rate + 0.01, metric="success_rate") for rate in (0.9, 0.5)
    )
    assert compare_entries(high, low, "success_rate")[0] == HOLDS


def test_committed_page_matches_rendered_csv():
    page = ResultsPage(ResultStore(ROOT / "benchmarks" / "results.csv", "seed"))
    assert page.render() + "\n" == (ROOT / "docs" / "results.md").read_text(encoding="utf-8")


def test_page_reports_baselines_that_outperform_a_method(tmp_path):
    store = ResultStore(tmp_path / "results.csv", "seed")
    teams = {"GLC": (12, 1), "NoComm": (10, 1), "InfoPG": (11, 1), "Proto": (5, 0)}
    for (name, (episode_length, success_rate)), seed in product(teams.items(), SEEDS):
        metrics = {
            EPISODE_LENGTH: episode_length,
            "success_rate": success_rate,
            "curve": FLAT_CURVE,
        }
        store.add_row(ENTRIES["usar", name], seed, metrics, tmp_path)
    write_page(store, tmp_path)
    page = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "**Fails**: beaten by NoComm." in page
    assert "**GLC is beaten** in steps by NoComm, InfoPG." in page


def test_row_is_ignored_after_settings_change(tmp_path):
    store, entry = ResultStore(tmp_path / "results.csv", "seed"), ENTRIES["usar", "GLC"]
    store.add_row(entry, 1, {EPISODE_LENGTH: 10}, tmp_path)
    assert list(store.get_rows(entry).index) == [1]
    assert store.get_rows(entry.override_config(hidden_size=8)).empty


def test_baseline_inherits_all_but_method_specific_settings():
    example = ENTRIES["usar", "GLC"].override_config(head_layers=2)
    config = make_baseline_entry("NoComm", example).config
    assert (config["head_layers"], "language_weight" in config) == (2, False)


def test_entries_are_valid_and_share_one_budget_per_task():
    assert len({(entry.task, entry.env_steps) for entry in ENTRIES.values()}) == len(TASK_TITLES)
    # The same code builds the other tasks' entries.
    for entry in (entry for entry in ENTRIES.values() if entry.task in ("usar", "coin")):
        search_entry = entry.scale_lr(0.5).scale_budget(0.25)
        config = build_config(
            {key: search_entry.experiment[key] for key in ("run", "env")} | search_entry.config
        )
        config.validate()
        assert config.get_settings().at("lr", 0) == entry.config["lr"][0][1] / 2
        assert config.get_settings().at("lr", search_entry.env_steps) == 0


def test_claims_and_published_values_refer_to_existing_entries():
    published = pd.read_csv(ROOT / "benchmarks" / "published.csv")
    referenced_keys = set(zip(published["game"], published["entry"], strict=True))
    referenced_keys |= {
        (task, name)
        for claim in CLAIMS
        for task in claim.tasks
        for name in (claim.better, *claim.worse)
    }
    assert referenced_keys <= ENTRIES.keys()
