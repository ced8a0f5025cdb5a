"""Each loss, compared with a slow, literal transcription of its equation."""

from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Categorical, Normal, kl_divergence

from rllib_langcomm import columns as col
from rllib_langcomm.connectors.neighbours import compute_positive_mask
from rllib_langcomm.losses.alignment import AlignmentLoss
from rllib_langcomm.losses.bottleneck import ComplexityLoss, QuantizationLoss
from rllib_langcomm.losses.contrastive import ContrastiveLoss
from rllib_langcomm.losses.policy import (
    EntropyLoss,
    MessageEntropyLoss,
    MessagePolicyLoss,
    PolicyLoss,
    ValueLoss,
)
from rllib_langcomm.losses.reconstruction import ReconstructionLoss
from rllib_langcomm.losses.theory_of_mind import BeliefPredictionLoss, TokenGroundingLoss
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.networks.speakers import VqVibSpeaker
from rllib_langcomm.settings import Settings


class RandomBatch:
    """A random minibatch with masked agents, episode boundaries and repeated rows."""

    def __init__(self, num_envs, num_steps, num_agents, row_count, seed):
        torch.manual_seed(seed)
        self.shape, self.row_count = (num_envs, num_steps, num_agents), row_count
        self.mask = torch.rand(self.shape) < 0.8
        self.mask[0, 0, 0] = True
        self.first = torch.rand(num_envs, num_steps) < 0.25
        self.index = torch.randint(row_count, self.shape)
        self.active_indices = [
            index for index in product(*map(range, self.shape)) if self.mask[index]
        ]

    def __repr__(self):
        return f"RandomBatch({self.shape}, row_count={self.row_count})"

    def sample_normal(self, *trailing_dims):
        return torch.randn(*self.shape, *trailing_dims, dtype=torch.float64, requires_grad=True)

    def sample_indexed_tensor(self, dim):
        values = torch.randn(self.row_count, dim, dtype=torch.float64, requires_grad=True)
        return IndexedTensor(values, self.index)

    def sample_references(self, dim):
        """Returns up to two unit vectors per position, and their means as the lookup's targets."""
        vectors = normalize(self.sample_normal(2, dim).detach())
        counts = torch.randint(3, self.shape)
        references = {
            index: vectors[index][: counts[index]] for index in product(*map(range, self.shape))
        }
        targets = torch.stack([rows.sum(0) / max(len(rows), 1) for rows in references.values()])
        return references, targets.unflatten(0, self.shape)

    def compute_loss(self, term, columns, **overrides):
        batch = {col.MASK: self.mask, col.FIRST: self.first} | columns
        return term(Settings(**overrides))(batch, {})

    def is_same_episode(self, env_index, t, u):
        return not self.first[env_index, min(t, u) + 1 : max(t, u) + 1].any()


batches = st.builds(
    RandomBatch,
    num_envs=st.integers(1, 3),
    num_steps=st.integers(1, 5),
    num_agents=st.integers(2, 3),
    row_count=st.integers(1, 30),
    seed=st.integers(0, 2**16),
)
few_examples = settings(max_examples=20)


def normalize(vectors):
    return vectors / vectors.norm(dim=-1, keepdim=True)


def compute_cosine(left, right):
    return left @ right / (left.norm() * right.norm())


def compute_mean(terms):
    return sum(terms) / max(len(terms), 1)


def assert_values_and_gradients_close(actual, expected, *inputs, tolerance=1e-8):
    """Asserts that the two losses, and their gradients with respect to `inputs`, are close."""
    zero = 0 * sum(tensor.sum() for tensor in inputs)  # gives an empty sum a gradient
    results = [
        (loss, *torch.autograd.grad(loss, inputs, retain_graph=True))
        for loss in (actual + zero, expected + zero)
    ]
    torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)


@few_examples
@given(batches)
def test_alignment_loss_matches_glc_equation_2_averaged_over_references(batch):
    meanings, (references, targets) = batch.sample_indexed_tensor(4), batch.sample_references(4)
    actual = batch.compute_loss(
        AlignmentLoss, {col.MEANINGS: meanings, col.MESSAGE_TARGETS: targets}
    )
    dense_meanings = meanings.values[batch.index]
    expected = [
        compute_mean(
            [
                1 - compute_cosine(dense_meanings[index], reference)
                for reference in references[index]
            ]
        )
        for index in batch.active_indices
    ]
    assert_values_and_gradients_close(actual, compute_mean(expected), meanings.values)


@few_examples
@given(batches)
def test_reconstruction_loss_is_squared_error_with_detached_features(batch):
    decoded, source = batch.sample_indexed_tensor(4), batch.sample_indexed_tensor(4)
    actual = batch.compute_loss(ReconstructionLoss, {col.DECODED: decoded, col.SOURCE: source})
    rows = [batch.index[index] for index in batch.active_indices]
    expected = [(source.values[row].detach() - decoded.values[row]).norm() ** 2 / 4 for row in rows]
    assert_values_and_gradients_close(actual, compute_mean(expected), decoded.values, source.values)


def compute_equation_4(batch, meanings, indices, window, temperature):
    messages = {index: normalize(meanings.values[batch.index[index]]) for index in indices}
    terms = []
    for anchor in indices:
        env_index, t, i = anchor
        positives = [
            messages[b, u, j]
            for b, u, j in indices
            if b == env_index
            and j != i
            and abs(u - t) <= window
            and batch.is_same_episode(env_index, t, u)
        ]
        if positives:
            non_anchors = torch.stack([messages[index] for index in indices if index != anchor])
            denominator = (non_anchors @ messages[anchor] / temperature).exp().sum()
            ratios = (torch.stack(positives) @ messages[anchor] / temperature).exp() / denominator
            terms.append(-ratios.log().mean())
    return compute_mean(terms)


@pytest.mark.parametrize("temperature", [1.0, 0.1, 0.005])
@few_examples
@given(batches, st.integers(0, 5))
def test_contrastive_loss_matches_glc_equation_4(temperature, batch, window):
    meanings = batch.sample_indexed_tensor(4)
    columns = {
        col.MEANINGS: meanings,
        col.POSITIVE_MASK: compute_positive_mask(batch.first, window),
    }
    actual = batch.compute_loss(
        ContrastiveLoss, columns, contrastive_temperature=temperature, contrastive_limit=1000
    )
    assert_values_and_gradients_close(
        actual,
        compute_equation_4(batch, meanings, batch.active_indices, window, temperature),
        meanings.values,
    )


@pytest.mark.parametrize(("limit", "expected_envs"), [(2, 2), (35, 2), (36, 3)])
def test_contrastive_limit_truncates_batch_to_at_least_two_envs(limit, expected_envs):
    batch = RandomBatch(num_envs=5, num_steps=4, num_agents=3, row_count=30, seed=0)
    meanings = batch.sample_indexed_tensor(4)
    columns = {col.MEANINGS: meanings, col.POSITIVE_MASK: compute_positive_mask(batch.first, 2)}
    actual = batch.compute_loss(
        ContrastiveLoss, columns, contrastive_temperature=0.1, contrastive_limit=limit
    )
    indices = [index for index in batch.active_indices if index[0] < expected_envs]
    assert_values_and_gradients_close(
        actual, compute_equation_4(batch, meanings, indices, 2, 0.1), meanings.values
    )


@pytest.mark.parametrize("policy_loss", ["ppo", "a2c", "reinforce"])
@pytest.mark.parametrize(
    ("term", "names", "critic"),
    [
        (PolicyLoss, (col.LOG_POLICY, col.ACTIONS, col.ACTION_LOGP), 0),
        (MessagePolicyLoss, (col.CHOICE_LOG_POLICY, col.CHOICES, col.CHOICE_LOGP), 1),
    ],
    ids=["actions", "messages"],
)
@few_examples
@given(batches)
def test_policy_loss_matches_surrogate_objective(policy_loss, term, names, critic, batch):
    logits, samples = batch.sample_normal(3), torch.randint(3, batch.shape)
    old_probs, advantages = (
        0.2 + 0.3 * batch.sample_normal().detach().sigmoid(),
        batch.sample_normal(2).detach(),
    )
    columns = dict(zip(names, (logits.log_softmax(-1), samples, old_probs.log()), strict=True))
    columns[col.ADVANTAGES] = advantages
    actual = batch.compute_loss(term, columns, policy_loss=policy_loss, clip_param=0.2)
    expected = []
    for index in batch.active_indices:
        probability, advantage = logits[index].softmax(0)[samples[index]], advantages[index][critic]
        ratio = probability / old_probs[index]
        clipped = min(ratio * advantage, min(max(ratio, 0.8), 1.2) * advantage)
        expected.append(-clipped if policy_loss == "ppo" else -probability.log() * advantage)
    assert_values_and_gradients_close(actual, compute_mean(expected), logits)


@few_examples
@given(batches, st.integers(1, 2))
def test_value_loss_sums_squared_errors_over_critics(batch, critics):
    values, targets = batch.sample_normal(critics), batch.sample_normal(critics).detach()
    actual = batch.compute_loss(ValueLoss, {col.VALUES: values, col.VALUE_TARGETS: targets})
    expected = [
        sum((values[index][i] - targets[index][i]) ** 2 for i in range(critics))
        for index in batch.active_indices
    ]
    assert_values_and_gradients_close(actual, compute_mean(expected), values)


@pytest.mark.parametrize(
    ("term", "name"), [(EntropyLoss, col.LOG_POLICY), (MessageEntropyLoss, col.CHOICE_LOG_POLICY)]
)
@few_examples
@given(batches)
def test_entropy_bonus_covers_only_legal_choices(term, name, batch):
    logits, legal = batch.sample_normal(4), torch.rand(*batch.shape, 4) < 0.7
    legal[..., 0] = True
    actual = batch.compute_loss(term, {name: logits.masked_fill(~legal, -1e9).log_softmax(-1)})
    expected = [
        -Categorical(logits=logits[index][legal[index]]).entropy() for index in batch.active_indices
    ]
    assert_values_and_gradients_close(actual, compute_mean(expected), logits)


def iterate_prediction_pairs(batch):
    """Yields the index of each prediction that has a target, and the index of that target."""
    _, num_steps, num_agents = batch.shape
    for (env_index, t, agent_index), teammate_offset in product(
        batch.active_indices, range(num_agents - 1)
    ):
        target_index = (env_index, t + 1, (agent_index + 1 + teammate_offset) % num_agents)
        if (
            t + 1 < num_steps
            and batch.is_same_episode(env_index, t, t + 1)
            and batch.mask[target_index]
        ):
            yield (env_index, t, agent_index, teammate_offset), target_index


@few_examples
@given(batches)
def test_belief_loss_matches_lg_tom_equation_2(batch):
    predicted, (references, targets) = (
        batch.sample_normal(batch.shape[2] - 1, 4),
        batch.sample_references(4),
    )
    columns = {col.PREDICTED_BELIEFS: predicted, col.BELIEF_TARGETS: targets}
    actual = batch.compute_loss(BeliefPredictionLoss, columns, tom_target="language")
    expected = [
        compute_mean(
            [
                1 - compute_cosine(predicted[prediction_index], reference)
                for reference in references[target_index]
            ]
        )
        for prediction_index, target_index in iterate_prediction_pairs(batch)
        if len(references[target_index])
    ]
    assert_values_and_gradients_close(actual, compute_mean(expected), predicted)


@few_examples
@given(batches)
def test_belief_loss_detaches_true_beliefs(batch):
    predicted, beliefs = batch.sample_normal(batch.shape[2] - 1, 4), batch.sample_normal(4)
    columns = {col.PREDICTED_BELIEFS: predicted, col.BELIEFS: beliefs}
    actual = batch.compute_loss(BeliefPredictionLoss, columns, tom_target="true_beliefs")
    expected = [
        1 - compute_cosine(predicted[prediction_index], beliefs[target_index].detach())
        for prediction_index, target_index in iterate_prediction_pairs(batch)
    ]
    assert_values_and_gradients_close(actual, compute_mean(expected), predicted, beliefs)


@few_examples
@given(batches)
def test_token_loss_is_cross_entropy_with_zero_for_misses(batch):
    logits, hit_mask = batch.sample_normal(4), torch.rand(batch.shape) < 0.7
    targets = batch.sample_normal(4).detach().softmax(-1) * hit_mask[..., None]
    columns = {col.CHOICE_LOG_POLICY: logits.log_softmax(-1), col.TOKEN_TARGETS: targets}
    expected = [
        torch.nn.functional.cross_entropy(logits[index], targets[index]) if hit_mask[index] else 0
        for index in batch.active_indices
    ]
    assert_values_and_gradients_close(
        batch.compute_loss(TokenGroundingLoss, columns), compute_mean(expected), logits
    )


@few_examples
@given(batches)
def test_vq_vib_sends_nearest_entry_and_losses_match_equations(batch):
    speaker = VqVibSpeaker(Settings(hidden_size=5, message_size=3, vocabulary_size=6)).double()
    source, normal = batch.sample_indexed_tensor(5), batch.sample_normal(3).detach().clamp(-4, 4)
    out = speaker(source, Normal(0, 1).cdf(normal), None)
    complexities, distances = [], []
    for index in batch.active_indices:
        mu, log_variance = speaker.layers(source.values[batch.index[index]]).chunk(2)
        sigma = log_variance.exp().sqrt()
        z = mu + sigma * normal[index]
        entry = min(speaker.codebook.weight, key=lambda entry, z=z: (entry - z).norm())
        assert torch.equal(out[col.MESSAGES][index], entry)
        complexities.append(kl_divergence(Normal(mu, sigma), Normal(0, 1)).sum())
        squared_distances = (z.detach() - entry).norm() ** 2 + 0.25 * (
            z - entry.detach()
        ).norm() ** 2
        distances.append(squared_distances / 3)
    inputs = (source.values, *speaker.parameters())
    assert_values_and_gradients_close(
        batch.compute_loss(ComplexityLoss, out), compute_mean(complexities), *inputs
    )
    assert_values_and_gradients_close(
        batch.compute_loss(QuantizationLoss, out), compute_mean(distances), *inputs, tolerance=1e-6
    )
