"""The embedding space in which sentences are compared."""

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

WHITENING_EPSILON = 0.001
"""Added to each variance, as a fraction of the largest, so whitening does not amplify noise."""


def normalize(vectors: Vectors) -> Vectors:
    """Scales `vectors` to unit L2 norm along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class LanguageSpace:
    """Projects embeddings onto their top `dim` principal axes, zero-padded if there are fewer.

    Sentence embeddings share one dominant direction, which masks their differences. Centering and
    whitening remove it. If `whiten` is False, the data is not centered, which preserves cosines.
    """

    def __init__(self, embeddings: Vectors, dim: int, whiten: bool) -> None:
        self.origin = embeddings.mean(axis=0) * whiten
        centered = embeddings - self.origin
        variances, axes = np.linalg.eigh((centered.T @ centered).astype(np.float64))
        variances, axes = variances[::-1][:dim].clip(min=0), axes[:, ::-1][:, :dim]
        # An eigenvector's sign is arbitrary, and must not differ between machines.
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
        if whiten:
            axes = axes / np.sqrt(variances / max(variances[0], 1e-12) + WHITENING_EPSILON)
        self.axes = np.pad(axes, ((0, 0), (0, dim - axes.shape[1]))).astype(np.float32)

    def __call__(self, embeddings: Vectors) -> Vectors:
        """Returns the projections of `embeddings` as unit vectors, [M, dim]."""
        return normalize((embeddings - self.origin) @ self.axes)
