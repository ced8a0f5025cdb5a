"""t-SNE plots of messages (GLC, Figure 4) and of beliefs (LG-ToM, Figure 5)."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE

from langcomm_envs.keys import NULL
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.analysis.report.plot_style import (
    FIGURE_WIDTH_INCHES,
    GRAY,
    CaptionedFigure,
    format_label,
    get_series_color,
    use_plot_style,
)
from rllib_langcomm.analysis.report.situation_labels import find_mode_index
from rllib_langcomm.analysis.study import AnalysisResult
from rllib_langcomm.analysis.topographic_similarity import sample_true_indices
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors, normalize
from rllib_langcomm.utils.unique_rows import find_unique_rows

MIN_TSNE_POINTS = 10
MAX_TSNE_POINTS = 500
MAX_PERPLEXITY = 15
DBSCAN_EPS = 0.035
"""In the unit square of `project_with_tsne`."""
DBSCAN_MIN_SAMPLES = 3
MAX_LABELED_CLUSTERS = 12


def project_with_tsne(vectors: Vectors) -> Vectors:
    """Projects the normalized vectors into the unit square. Equal vectors map to one point."""
    unique_indices, inverse = find_unique_rows(vectors)
    if len(unique_indices) == 1 or vectors.shape[1] == 1:
        return np.pad(normalize(vectors)[:, :1] / 2 + 0.5, ((0, 0), (0, 1)))
    perplexity = min(MAX_PERPLEXITY, len(unique_indices) / 3)
    tsne = TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0)
    points = tsne.fit_transform(normalize(vectors[unique_indices]))[inverse]
    return (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-9)


def find_clusters(points: Vectors, salient: NDArray[np.bool_]) -> list[Indices]:
    """Returns the point indices of each DBSCAN cluster, by descending size.

    Salient clusters are interleaved with the others, so that truncating the list retains them.
    """
    cluster_ids = DBSCAN(eps=DBSCAN_EPS, min_samples=DBSCAN_MIN_SAMPLES).fit_predict(points)
    clusters = [np.flatnonzero(cluster_ids == index) for index in range(cluster_ids.max() + 1)]
    clusters.sort(key=len, reverse=True)
    is_salient = pd.Series([salient[members].mean() > 0.5 for members in clusters], dtype=bool)
    ranks = is_salient.groupby(is_salient).cumcount()
    return [clusters[index] for index in np.argsort(ranks, kind="stable")]


@use_plot_style
def plot_message_tsne(result: AnalysisResult, rng: np.random.Generator) -> CaptionedFigure | None:
    record, translations, meanings = result.record, result.translations, result.meanings
    rows, agents = sample_true_indices(record.sent, MAX_TSNE_POINTS, rng)
    if translations is None or len(rows) < MIN_TSNE_POINTS:
        return None
    messages = record.messages[rows, agents]
    vectors = meanings.vectors[meanings.indices[rows, agents]] if meanings else messages
    if (vectors == vectors[0]).all():
        return None
    points = project_with_tsne(vectors)
    _, inverse, counts = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    areas = 14 + 900 * counts[inverse] / len(points) * min(8, len(points) / counts.max())
    figure = Figure((FIGURE_WIDTH_INCHES, 4.8))
    axes = figure.add_subplot(xticks=[], yticks=[], xlim=(-0.08, 1.08), ylim=(-0.08, 1.08))
    axes.set_frame_on(False)
    point_colors, handles, labels = [GRAY] * len(points), [], []
    clusters = find_clusters(points, record.salient[rows, agents])[:MAX_LABELED_CLUSTERS]
    for cluster_index, members in enumerate(clusters):
        mode_index = members[find_mode_index(translations.text_ids[rows, agents][members])]
        text = translations.get_translation(rows[mode_index], agents[mode_index]).text
        color = get_series_color(cluster_index)
        for member in members:
            point_colors[member] = color
        x, y = points[members].mean(axis=0)
        axes.annotate(str(cluster_index + 1), (x, y), ha="center", va="center", weight=700)
        handles.append(axes.scatter([], [], 60, color=color, alpha=0.7, linewidths=0))
        labels.append(format_label(f"{cluster_index + 1}. {text}", 64))
    unique_indices = np.unique(inverse, return_index=True)[1]
    x, y = points[unique_indices].T
    colors = [point_colors[index] for index in unique_indices]
    axes.scatter(x, y, s=areas[unique_indices], c=colors, alpha=0.6, linewidths=0)
    if handles:
        figure.legend(handles, labels, loc="outside right center", labelspacing=0.7)
    caption = (
        f"t-SNE of {len(points)} sent messages' {'meanings' if meanings else 'symbols'}; a "
        "larger dot is sent more often. Numbered DBSCAN clusters are labeled with their "
        "most frequent translation."
    )
    return CaptionedFigure("messages", "Map of the messages", caption, figure)


@use_plot_style
def plot_belief_tsne(record: Interactions, rng: np.random.Generator) -> CaptionedFigure | None:
    pairs, fields = record.find_pairs(1), record.env.key_fields[:2]
    if record.predicted_beliefs is None or len(pairs.row) < MIN_TSNE_POINTS:
        return None
    sample = rng.permutation(len(pairs.row))[:MAX_TSNE_POINTS]
    teammate_index = pairs.teammate_row[sample], pairs.teammate[sample]
    prediction_index = pairs.row[sample], pairs.agent[sample], pairs.teammate_slot[sample]
    vectors_by_title = {
        "Own belief": record.hidden_states[teammate_index],
        "Predicted": record.predicted_beliefs[prediction_index],
    }
    figure = Figure((FIGURE_WIDTH_INCHES, 3.3))
    all_axes = figure.subplots(1, 2 * max(len(fields), 1), subplot_kw={"xticks": [], "yticks": []})
    axes_groups = np.split(all_axes, 2)
    for (title, vectors), axes_group in zip(vectors_by_title.items(), axes_groups, strict=True):
        points = project_with_tsne(vectors)
        if not fields:
            axes_group[0].scatter(*points.T, 10, linewidths=0)
            axes_group[0].set_title(title)
        for field_index, (axes, field) in enumerate(zip(axes_group, fields, strict=False)):
            codes = record.keys[teammate_index][:, field_index]
            for code in np.unique(codes).tolist():
                ordered_color = colormaps["viridis"](code / len(field.values))
                value_color = ordered_color if field.ordered else get_series_color(code)
                color = GRAY if code == NULL else value_color
                label = "none" if code == NULL else format_label(str(field.values[code]), 12, 1)
                axes.scatter(*points[codes == code].T, 10, color=color, linewidths=0, label=label)
            axes.set_title(format_label(f"{title}, by {field.name}", 30))
            legend_style = {"handletextpad": 0, "columnspacing": 0.3, "markerscale": 2}
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=5, **legend_style)
    caption = (
        "t-SNE of an agent's recurrent state, and of a teammate's prediction of its belief, made "
        "one step earlier. Colors show the agent's own situation."
    )
    return CaptionedFigure("beliefs", "Map of the beliefs", caption, figure)
