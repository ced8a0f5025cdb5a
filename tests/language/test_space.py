"""The projection and whitening of sentence embeddings."""

import numpy as np
import pytest

from rllib_langcomm.language.space import LanguageSpace


@pytest.fixture
def embeddings():
    """Synthetic sentence embeddings: a dominant mean, and small components of unequal variance."""
    content = np.random.default_rng(0).normal(size=(4000, 4)) * [0.4, 0.3, 0.2, 0.15]
    return (content + 3).astype(np.float32)


def test_whitening_gives_zero_mean_and_isotropic_covariance(embeddings):
    vectors = LanguageSpace(embeddings, 4, whiten=True)(embeddings)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(vectors.mean(0), 0, atol=0.02)
    np.testing.assert_allclose(np.cov(vectors.T), np.eye(4) / 4, atol=0.02)


def test_projection_without_whitening_preserves_cosines(embeddings):
    vectors = LanguageSpace(embeddings, 6, whiten=False)(embeddings[:20])
    normalized = embeddings[:20] / np.linalg.norm(embeddings[:20], axis=1, keepdims=True)
    assert vectors.shape == (20, 6)
    np.testing.assert_allclose(vectors @ vectors.T, normalized @ normalized.T, atol=1e-5)


def test_truncated_space_keeps_highest_variance_axes(embeddings):
    axes = LanguageSpace(embeddings, 2, whiten=True).axes
    np.testing.assert_allclose(axes / np.linalg.norm(axes, axis=0), np.eye(4, 2), atol=0.05)
