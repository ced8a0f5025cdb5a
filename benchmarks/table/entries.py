"""The entries of the results table. Each is one experiment on a task, which is a configured env."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import yaml

from rllib_langcomm.tune.examples import find_example
from rllib_langcomm.utils.schedules import resolve_schedules

ENV_STEPS = "num_env_steps_sampled_lifetime"
SEEDS = (0, 1, 2)

TASK_TITLES = {
    "pp_v1": "Predator-Prey, vision 1",
    "pp_v0": "Predator-Prey, vision 0",
    "usar": "USAR as published",
    "usar_scout": "USAR, scout rules",
    "coin": "Coin Game",
    "pp_10x10": "Predator-Prey, 10 x 10",
}
BASELINES = (
    *("NoComm", "IC3Net", "AEComm", "VQVIB"),
    *("LangGround", "Proto", "SocialInfluence", "InfoPG"),
)
MESSAGE_SIZES = (4, 6, 8, 16)
GROUNDED_PERCENTAGES = (25, 50, 75)
GLC_ABLATIONS = ("no_autoencoder", "no_language", "no_contrastive", "fixed_weights")
TOM_ABLATIONS = ("baseline", "intrinsic", "tom", "tom_intrinsic", "ground_tom")

_METHOD_SETTINGS = (
    *("dataset", "language_dim", "vocabulary_size"),
    *("language_weight", "reconstruction_weight", "contrastive_weight"),
)
"""An example's method-specific settings. The baselines inherit all of its other settings."""


@dataclass(frozen=True)
class BenchmarkEntry:
    task: str
    name: str
    experiment: dict[str, Any]
    """In the format of an experiment file."""
    search_lr: bool = False
    """Whether a short search selects the learning rate. Variants use their example's rate."""

    @property
    def config(self) -> dict[str, Any]:
        return self.experiment["config"]

    @property
    def env_steps(self) -> int:
        return self.experiment["stop"][ENV_STEPS]

    @property
    def fingerprint(self) -> str:
        """A hash stored with each result, so that changing a setting invalidates the result."""
        return hashlib.sha256(json.dumps(self.experiment, sort_keys=True).encode()).hexdigest()[:8]

    def override_config(self, name: str | None = None, **config: Any) -> Self:
        experiment = self.experiment | {"config": self.config | config}
        return replace(self, name=name or self.name, experiment=experiment)

    def scale_lr(self, factor: float) -> Self:
        return self.override_config(lr=[[step, factor * rate] for step, rate in self.config["lr"]])

    def scale_budget(self, factor: float) -> Self:
        """Returns a copy with the env step budget and every schedule's steps scaled by `factor`."""
        schedules = {
            name: [[int(factor * step), value] for step, value in points]
            for name, points in self.config.items()
            if isinstance(points, list)
        }
        stop = {"stop": {ENV_STEPS: int(factor * self.env_steps)}}
        return replace(self, experiment=self.override_config(**schedules).experiment | stop)


def load_example_entry(
    task: str, name: str, example_name: str, search_lr: bool = False
) -> BenchmarkEntry:
    (experiment,) = yaml.safe_load(find_example(example_name).read_text(encoding="utf-8")).values()
    del experiment["config"]["seed"]
    if experiment["config"].get("dataset", "").endswith("_llm"):
        # The table compares all methods on scripted language, with the default token smoothing.
        experiment["config"]["dataset"] = experiment["config"]["dataset"].removesuffix("_llm")
        experiment["config"].pop("token_smoothing", None)
    # The fingerprint is of the steps that a schedule has, however the example writes them.
    experiment["config"] = resolve_schedules(experiment["config"], experiment["stop"][ENV_STEPS])
    return BenchmarkEntry(task, name, experiment, search_lr)


def make_baseline_entry(method: str, template: BenchmarkEntry) -> BenchmarkEntry:
    """Returns `method` with its defaults and the task, budget and shared settings of `template`."""
    config = {
        name: value for name, value in template.config.items() if name not in _METHOD_SETTINGS
    }
    # As in LG-ToM's paper.
    if "usar" in template.task and method in ("Proto", "SocialInfluence"):
        config["vocabulary_size"] = 36
    if template.task == "coin" and method == "AEComm":
        config["speaker"] = "prototypes"
    return BenchmarkEntry(
        template.task, method, template.experiment | {"run": method, "config": config}, True
    )


def list_entries() -> list[BenchmarkEntry]:
    """Returns the tuned examples, then the baselines, the ablations and the large grid."""
    return list(_iterate_entries())


def _iterate_entries() -> Iterator[BenchmarkEntry]:
    tasks = ("usar", "pp_v1", "pp_v0", "usar_scout")
    glc = {
        task: load_example_entry(task, "GLC", f"glc_{task}", True) for task in (*tasks, "pp_10x10")
    }
    tom = {
        task: load_example_entry(task, "LGToM", f"lg_tom_{task}", True) for task in (*tasks, "coin")
    }
    yield from (glc[task] for task in tasks)
    yield from tom.values()
    yield load_example_entry("pp_v0", "GLC, 8 bits", "glc_pp_v0_8bit")
    yield from (make_baseline_entry(method, glc[task]) for task in tasks for method in BASELINES)
    coin_baselines = ("NoComm", "Proto", "AEComm", "LangGround", "SocialInfluence", "InfoPG")
    yield from (make_baseline_entry(method, tom["coin"]) for method in coin_baselines)
    fixed_lr = {task: replace(entry, search_lr=False) for task, entry in glc.items()}
    for bits in MESSAGE_SIZES:
        if bits != 8:
            yield fixed_lr["pp_v0"].override_config(f"GLC, {bits} bits", message_size=bits)
    for prefix, names in (("glc", GLC_ABLATIONS), ("lg_tom", TOM_ABLATIONS)):
        yield from (
            load_example_entry("pp_v0", f"{prefix}_{name}", f"ablations/{prefix}_{name}")
            for name in names
        )
    yield glc["pp_10x10"]
    yield from (
        make_baseline_entry(method, glc["pp_10x10"])
        for method in ("LangGround", "IC3Net", "NoComm")
    )
    for percent in GROUNDED_PERCENTAGES:
        name = f"GLC, {percent}% grounded"
        yield fixed_lr["pp_10x10"].override_config(name, grounded_fraction=percent / 100)
