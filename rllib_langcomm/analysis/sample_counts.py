"""Reports a metric with its sample count, and as None where the samples are too few."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.inference.facts import MIN_SAMPLE_COUNT


def compute_counted_metric(
    name: str, count: int, compute_values: Callable[[], Sequence[float]], control: str = ""
) -> Metrics:
    """Returns `name`, `{name}_count` and, with `control`, `{name}_{control}`.

    `compute_values` returns the value and then its control's. With `count` under
    `MIN_SAMPLE_COUNT` it is not called, and both are None.
    """
    names = [name, f"{name}_{control}"] if control else [name]
    values = compute_values() if count >= MIN_SAMPLE_COUNT else [None] * len(names)
    return dict(zip(names, values, strict=True)) | {f"{name}_count": count}


def compute_counted_mean(name: str, samples: NDArray[Any]) -> Metrics:
    return compute_counted_metric(name, len(samples), lambda: [float(samples.mean())])
