"""The lookup from an observation and an action to dataset sentences."""

import numpy as np
import pytest

from helpers.datasets import MockEmbedder, make_dataset
from helpers.shifts_env import SHIFTS, make_shifts_dataset
from helpers.teams import capture_samples, get_learner_metrics, get_team
from langcomm_data.assemble import assemble
from langcomm_data.dataset import list_builtin_datasets, load_dataset
from langcomm_data.players import Row
from langcomm_data.storage.keys import KeyScheme
from langcomm_envs import NULL, make_game
from rllib_langcomm import columns as col
from rllib_langcomm.language.lookup import MISS, Lookup
from rllib_langcomm.settings import Settings
from rllib_langcomm.training.evaluation import make_collector

ENV_CONFIG = {"size": 5, "vision": 1}
ENV = make_game("predator_prey", ENV_CONFIG)
PREY_NOT_VISIBLE = (NULL, NULL)


def find_entries(lookup, obs, actions):
    return lookup.find_entries(lookup.find_keys(obs, np.zeros(len(obs), int)), actions)


def make_observation(row, column, prey):
    """Returns the observation of a predator at (`row`, `column`), with the prey at `prey`."""
    ENV.predators[:], ENV.prey[:] = 5 * row + column, 5 * prey[0] + prey[1]
    return ENV.get_view().obs[0, 0]


def make_sentence_finder(dataset, env=ENV, **settings):
    """Returns a function from an observation and an action to {sentence: weight in the target}."""
    lookup = Lookup(dataset, "message", env, Settings(**settings))
    sentences = lookup.texts.sentences
    weights = lookup.compute_means(
        np.eye(len(sentences), dtype=np.float32), lookup.texts.index[lookup.rows]
    )

    def find_sentences(obs, action=0):
        (entry,) = find_entries(lookup, obs[None], np.array([action]))
        return {
            text: pytest.approx(weight)
            for text, weight in zip(sentences, weights[entry].tolist(), strict=True)
            if weight
        }

    return find_sentences


@pytest.fixture(scope="module")
def dataset():
    rows = [
        Row((0, 0, *PREY_NOT_VISIBLE), "going right", action=1),
        Row((0, 0, *PREY_NOT_VISIBLE), "going right", action=1),
        Row((0, 0, *PREY_NOT_VISIBLE), "heading east", action=1),
        Row((0, 0, *PREY_NOT_VISIBLE), "going down", action=2),
        Row((0, 0, *PREY_NOT_VISIBLE), "garbled", action=3, invalid=True),
        Row((0, 0, *PREY_NOT_VISIBLE), None, "only a belief", action=4),
        Row((4, 4, *PREY_NOT_VISIBLE), "in the corner"),
        Row((4, 4, *PREY_NOT_VISIBLE), "going up", action=0),
        Row((1, 1, 1, 2), "prey in sight", action=1),
    ]
    return make_dataset(rows, **ENV_CONFIG)


def test_exact_lookup_weights_matching_rows_equally(dataset):
    find_sentences, obs = (
        make_sentence_finder(dataset, lookup="exact"),
        make_observation(0, 0, prey=(3, 3)),
    )
    assert find_sentences(obs, 1) == {"going right": 2 / 3, "heading east": 1 / 3}
    assert find_sentences(obs, 2) == {"going down": 1}


def test_exact_lookup_misses_unknown_keys_actions_and_invalid_rows(dataset):
    find_sentences, obs = (
        make_sentence_finder(dataset, lookup="exact"),
        make_observation(0, 0, prey=(3, 3)),
    )
    assert find_sentences(obs, 0) == find_sentences(obs, 3) == find_sentences(obs, 4) == {}
    assert (
        find_sentences(make_observation(0, 1, prey=(3, 3)), 1)
        == find_sentences(make_observation(0, 0, prey=(1, 1)), 1)
        == {}
    )


@pytest.mark.parametrize("lookup", ["exact", "nearest"])
def test_null_action_row_matches_every_action(dataset, lookup):
    find_sentences, obs = (
        make_sentence_finder(dataset, lookup=lookup),
        make_observation(4, 4, prey=(0, 0)),
    )
    assert find_sentences(obs, 0) == {"in the corner": 0.5, "going up": 0.5}
    assert "in the corner" in find_sentences(obs, 3)
    assert ("going up" in find_sentences(obs, 3)) == (lookup == "nearest")


def test_nearest_lookup_prefers_keys_with_same_null_fields(dataset):
    find_sentences = make_sentence_finder(dataset, lookup="nearest")
    assert find_sentences(make_observation(1, 1, prey=(4, 4)), 2) == {"going down": 1}
    assert find_sentences(make_observation(3, 2, prey=(0, 0)), 0) == {
        "in the corner": 0.5,
        "going up": 0.5,
    }
    assert find_sentences(make_observation(4, 4, prey=(4, 3)), 0) == {"prey in sight": 1}


def test_coarse_key_scheme_ignores_omitted_fields():
    scheme = KeyScheme.from_field_names(ENV, ["row", "prey_in_fov"], {"prey_in_fov": "prey_row"})
    rows = [Row((2, 0), "nothing here"), Row((2, 1), "I see it")]
    env = make_game("predator_prey", ENV_CONFIG, 200, 0)
    find_sentences = make_sentence_finder(
        assemble(env, rows, MockEmbedder(), "imported", scheme), lookup="exact"
    )
    assert (
        find_sentences(make_observation(2, 0, (0, 4)))
        == find_sentences(make_observation(2, 4, (0, 0)))
        == {"nothing here": 1}
    )
    assert (
        find_sentences(make_observation(2, 0, (1, 1)))
        == find_sentences(make_observation(2, 4, (3, 4)))
        == {"I see it": 1}
    )
    assert find_sentences(make_observation(3, 0, (0, 4))) == {}


def test_env_without_key_fields_uses_observation_as_key():
    dataset, env = make_shifts_dataset(), make_game(SHIFTS)
    find_exact, find_nearest = (
        make_sentence_finder(dataset, env, lookup=mode) for mode in ("exact", "nearest")
    )
    obs = dataset.compute_keys(env)[1][7]
    assert find_exact(obs) == find_nearest(obs + 0.001) == {"I am at 7.": 1}
    assert find_exact(obs + 0.001) == {}


@pytest.mark.parametrize("lookup", ["exact", "nearest"])
def test_grounded_fraction_selects_nested_key_subsets(lookup):
    dataset, env = make_shifts_dataset(), make_game(SHIFTS)
    observations, grounded_sentences = dataset.compute_keys(env)[1], []
    for fraction in (0, 0.25, 0.5, 0.75, 1):
        find_sentences = make_sentence_finder(
            dataset, env, lookup=lookup, grounded_fraction=fraction
        )
        grounded_sentences.append({text for obs in observations for text in find_sentences(obs)})
    assert [len(sentences) for sentences in grounded_sentences] == [0, 5, 10, 15, 20]
    assert grounded_sentences[1] < grounded_sentences[2] < grounded_sentences[3]


@pytest.mark.parametrize("name", list_builtin_datasets())
def test_builtin_dataset_covers_random_and_partly_trained_policies(name, build_algorithm):
    dataset = load_dataset(name)
    algorithm = build_algorithm(
        "NoComm",
        dataset.info.game,
        dataset.info.settings,
        num_envs_per_env_runner=64,
        rollout_fragment_length=8,
        train_batch_size=512,
        minibatch_size=512,
        min_sample_timesteps_per_iteration=12_000,
        optimizer_name="adam",
        lr=0.02,
        entropy_coeff=0,
    )
    team, make_env = get_team(algorithm), algorithm.config.make_env
    lookups = [Lookup(dataset, text, make_env(), Settings()) for text in ("message", "belief")]

    def measure_hit_rate_and_entropy():
        batch = (
            make_collector(team, make_env, 32, np.random.SeedSequence(0)).collect_fragment(50).batch
        )
        obs, actions = (batch[name][batch[col.MASK]] for name in (col.OBS, col.ACTIONS))
        rates = [np.mean(find_entries(lookup, obs, actions) != MISS) for lookup in lookups]
        return min(rates), -batch[col.ACTION_LOGP].mean()

    initial_hit_rate, initial_entropy = measure_hit_rate_and_entropy()
    algorithm.train()
    trained_hit_rate, trained_entropy = measure_hit_rate_and_entropy()
    assert trained_entropy < 0.995 * initial_entropy
    assert min(initial_hit_rate, trained_hit_rate) >= 0.9


def test_reported_hit_rate_is_fraction_of_steps_with_target(build_algorithm, tmp_path):
    make_dataset([Row((0,), "A circle.")], "signal").save(path := tmp_path / "circles.parquet")
    algorithm = build_algorithm("GLC", "signal", dataset=path, lookup="exact")
    samples = capture_samples(algorithm)
    rate = get_learner_metrics(algorithm.train())["lookup_hit_rate"]
    assert 0 < rate == pytest.approx(samples[0][0].batch[col.OBS][..., 0].mean())
