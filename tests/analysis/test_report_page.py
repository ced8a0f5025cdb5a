import html
import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

from helpers.protocols import (
    make_orthogonal_dataset,
    make_signal_env,
    write_tune_results,
    write_untrained_checkpoint,
)
from helpers.shifts_env import SHIFTS
from rllib_langcomm.analysis.formatting import make_unique_labels
from rllib_langcomm.analysis.history import TrialHistory
from rllib_langcomm.analysis.replicates import TrialDescription
from rllib_langcomm.analysis.report.comparison_plots import interpolate_curves
from rllib_langcomm.analysis.report.groups import AnalyzedTrial, ReplicateGroup
from rllib_langcomm.analysis.report.heatmaps import compute_token_fractions
from rllib_langcomm.analysis.report.replays import build_replays
from rllib_langcomm.analysis.report.sources import MAX_REPORT_TRIALS
from rllib_langcomm.analysis.report.tsne_plots import find_clusters, project_with_tsne
from rllib_langcomm.analysis.study import analyze
from rllib_langcomm.cli.langcomm import main
from rllib_langcomm.inference.loading import load_team
from rllib_langcomm.inference.message_format import format_message

MARKUP = "</script><img src=x onerror=\"document.title='x'\"> & $\\x$ \x1b"

BROWSER_SCRIPT = """
const player = document.querySelector(".player");
const findElement = (selector) => player.querySelector(selector);
const state = {
  translation: findElement(".translation").textContent,
  tileCount: findElement(".board").children.length,
  stepLabels: [],
};
for (const selector of [".next", ".next", ".next", ".back", ".back"]) {
  findElement(selector).click();
  state.stepLabels.push(findElement("output").textContent);
}
state.wrongMarks = [true, false].map(
  (isWrong) => renderAgentStep({ isWrong }).querySelector("mark")?.textContent ?? null,
);
const filter = document.querySelector(".dictionary input");
state.rowCounts = ["ONERROR", "no such word"].map((value) => {
  filter.value = value;
  filter.dispatchEvent(new Event("input"));
  return filter.closest("div").querySelectorAll("tbody tr:not([hidden])").length;
});
findElement(".play").click();
setTimeout(() => {
  state.finalLabels = [findElement("output").textContent, findElement(".play").textContent];
  state.imagesLoaded = [...document.images].map((image) => image.naturalWidth > 0);
  state.title = document.title;
  state.skipped = [...document.querySelectorAll("aside li")].map((item) => item.textContent);
  document.body.textContent = JSON.stringify(state);
}, 5000);
"""


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    """Contains a report on two envs, four methods, and several invalid runs."""
    report_directory = tmp_path_factory.mktemp("report")
    runs = report_directory / "runs"
    dataset = make_orthogonal_dataset(
        make_signal_env(), {(key,): f"{MARKUP} {key}" for key in range(4)}
    )
    for seed in range(2):
        write_untrained_checkpoint(
            runs / f"a_{seed}/checkpoint_000000", "GLC", dataset=dataset, seed=seed
        )
        write_tune_results(runs / f"a_{seed}", [(100, seed), (200, 2 + seed)])
    write_untrained_checkpoint(runs / "b/checkpoint_000000", "LGToM")
    write_tune_results(runs / "b", [(100, 0)], done=False)
    write_untrained_checkpoint(runs / "c", "NoComm")
    write_untrained_checkpoint(runs / "c_1", "NoComm", seed=1)
    write_untrained_checkpoint(runs / "d", "IC3Net", SHIFTS, message_size=4)
    (write_untrained_checkpoint(runs / "damaged", "NoComm") / "team.npz").write_text("?")
    write_tune_results(runs / "empty", [])
    page_path, pdf_directory = report_directory / "report.html", report_directory / "pdf"
    options = ["--out", page_path, "--figures", pdf_directory, "--episodes", 12]
    args = ["report", runs, runs / "c", report_directory / "<i>missing", *options]
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, args)))
    return report_directory


def test_page_is_self_contained_and_lists_skipped_paths(report_directory):
    page = (report_directory / "report.html").read_text()
    urls = re.findall(r'(?:src|href)="(.*?)"', page)
    assert all(url.startswith(("data:", "#")) for url in urls)
    assert "<img src=x" not in page
    skipped = re.search("<aside>.*</aside>", page, re.DOTALL)[0]
    assert all(name in skipped for name in ("damaged", "empty", "&lt;i&gt;missing"))
    assert re.findall(r"<th>([^<]*)</th><td>(\d+)</td>", page) == [
        ("GLC", "2"),
        ("LGToM, unfinished", "1"),
        ("NoComm", "2"),
        ("IC3Net", "1"),
    ]
    assert re.findall(r"<th>([^<]* minus [^<]*)</th>", page) == ["NoComm minus GLC"]
    assert "<td>-32.00 [-32.00, -32.00]</td>" in page


def test_each_figure_has_pdf_and_svg_keeps_sentences_as_text(report_directory):
    images = re.findall(r'base64,(.*?)"', (report_directory / "report.html").read_text())
    svg_text = " ".join(
        "".join(ElementTree.fromstring(b64decode(svg)).itertext()) for svg in images
    )
    assert "</script><img" in svg_text
    files = list((report_directory / "pdf").iterdir())
    assert len(files) == len(images)
    assert all(file.read_bytes().startswith(b"%PDF") for file in files)
    expected_names = {"curves", "trade_off", "messages", "tokens", "beliefs", "cross_play"}
    assert {file.stem.rpartition("-")[2] for file in files} == expected_names


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_player_steps_and_markup_is_escaped_in_browser(report_directory, tmp_path):
    page = tmp_path / "instrumented.html"
    page.write_text(
        f"{(report_directory / 'report.html').read_text()}<script>{BROWSER_SCRIPT}</script>"
    )
    flags = ["headless", "dump-dom", "virtual-time-budget=10000", "no-first-run"]
    flags += [f"disable-{feature}" for feature in ("gpu", "quic", "sync", "component-update")]
    flags += ["disable-background-networking", f"user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    command = ["chromium", *(f"--{flag}" for flag in flags), page.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, text=True, timeout=120).stdout
    state = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert MARKUP in state["translation"] and state["title"] == "What the agents say"
    assert any("<i>missing" in reason for reason in state["skipped"])
    assert state["wrongMarks"] == ["wrong", None]
    assert state["tileCount"] == 10
    assert state["stepLabels"] == ["Step 2 of 2", "End", "End", "Step 2 of 2", "Step 1 of 2"]
    assert state["finalLabels"] == ["End", "Play"]
    assert state["rowCounts"][0] > 0 == state["rowCounts"][1]
    assert state["imagesLoaded"] and all(state["imagesLoaded"])


def test_replay_board_matches_observations_through_final_step(tmp_path):
    config = {"size": 2, "n_predators": 1, "max_steps": 12}
    checkpoint = write_untrained_checkpoint(tmp_path / "team", "NoComm", "predator_prey", config)
    result = analyze(load_team(checkpoint), 2)
    replay_data = build_replays(result, 0)
    assert any("succeeded" in episode["ending"] for episode in replay_data["episodes"])
    for episode in replay_data["episodes"]:
        for frame in episode["frames"]:
            labels = [replay_data["tiles"][tile][0] for row in frame["board"] for tile in row]
            row, column = divmod(["0" in label for label in labels].index(True), 2)
            for agent_step in frame["agentSteps"]:
                expected = f"You are at row {'AB'[row]}, column {column + 1}."
                assert agent_step["observation"].startswith(expected)
        assert ("*0" in labels) == ("succeeded" in episode["ending"])


def test_interval_uses_students_t_and_curves_are_not_extrapolated(tmp_path):
    group = ReplicateGroup(None)
    for seed, curve in enumerate([[(0, 0), (20, 2)], [(0, 1), (10, 5)], []]):
        write_tune_results(tmp_path, curve)
        history = TrialHistory.from_checkpoint(tmp_path / "checkpoint")
        description = TrialDescription(tmp_path, tmp_path, "GLC", "signal", {}, {}, seed, 20)
        group.trials.append(AnalyzedTrial(description, history, {"x": seed}))
    group.trials.append(group.trials[0])  # A repeated seed changes nothing.
    assert group.format_estimate("x") == "1 ± 0.577"
    assert group.estimate_metric("x") == approx((1, 4.303 / 3**0.5), abs=1e-3)
    curves = interpolate_curves(group, "episode_return_mean")
    np.testing.assert_array_equal(curves, [[0, 1], [1, 5], [2, np.nan]])


def test_group_labels_include_differing_settings():
    configs = [("A", {"x": 1, "y": 1}), ("A", {"x": 1, "y": 2}), ("B", {"x": 3})]
    assert make_unique_labels(configs) == ["A (y=1)", "A (y=2)", "B"]


def test_salient_clusters_are_interleaved_with_larger_clusters():
    codes = np.repeat([0, 1, 2], [30, 20, 10])
    clusters = find_clusters(project_with_tsne(np.eye(3, dtype=np.float32)[codes]), codes == 2)
    assert [set(codes[members]) for members in clusters] == [{0}, {2}, {1}]


def test_token_fractions_are_normalized_per_situation():
    fractions = compute_token_fractions(np.array([1, 1, 2, 2, 2]), np.array([7, 7, 7, 7, 9]))
    assert fractions.to_dict() == {7: {1: 0.5, 2: 0.5}, 9: {1: 0, 2: 1}}


def test_format_message_abbreviates_each_message_type():
    messages = [[1, -1, 1, -1, 1, 1, 1, 1], [0, 1, 0], [0, 0], [0.5] * 5]
    expected_names = ["af", "token 2", "silence", "0.50 0.50 0.50 0.50 …"]
    assert [format_message(np.float32(message)) for message in messages] == expected_names


def test_report_rejects_too_many_trials_and_non_html_output(langcomm, tmp_path):
    for trial_index in range(MAX_REPORT_TRIALS + 1):
        (tmp_path / str(trial_index)).mkdir()
        (tmp_path / str(trial_index) / "team.json").touch()
    assert "at most" in langcomm("report", tmp_path, "--out", tmp_path / "a.html").err
    assert ".html" in langcomm("report", tmp_path / "0", "--out", tmp_path / "0/team.json").err
