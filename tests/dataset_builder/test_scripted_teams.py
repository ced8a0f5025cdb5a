from collections import Counter
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.random_rollout import sample_legal_actions
from langcomm_data.dataset import list_builtin_datasets, load_dataset
from langcomm_data.players import Turn
from langcomm_data.scripted import enumerate_rows, make_scripted_team
from langcomm_data.scripted.templates import NUM_STYLES
from langcomm_envs import InputError, make_game

VARIANTS = {
    "pp_v0": ("predator_prey", {"vision": 0}),
    "pp_v1": ("predator_prey", {}),
    "pp_10x10": ("predator_prey", {"size": 10, "max_steps": 40}),
    "usar": ("usar", {}),
    "usar_scout": ("usar", {"rules": "scout"}),
    "coin_game": ("coin_game", {"max_steps": 60, "spawn_prob": 0.005}),
    "signal": ("signal", {}),
}
parametrize_variants = pytest.mark.parametrize("variant", VARIANTS)


def run_episode(env, seed, channel=lambda decision: decision.message):
    """Yields the team's decisions and the `Step` for each step of one episode."""
    view, team, messages = env.reset(), make_scripted_team(env, seed), {}
    for step_index in count():
        decisions = []
        for agent_index, player in enumerate(team):
            inbox = {
                sender: text for sender, text in messages.items() if sender != agent_index and text
            }
            mask = view.action_mask[0, agent_index]
            decisions.append(
                player.act(Turn(agent_index, step_index, view.obs[0, agent_index], mask, inbox))
            )
            assert mask[decisions[-1].action]
        step = env.step(np.array([[decision.action for decision in decisions]]))
        yield decisions, step
        if step.terminated[0] or step.truncated[0]:
            return
        view, messages = step.view, dict(enumerate(map(channel, decisions)))


def evaluate_team(variant, episode_count, **options):
    """Returns the mean episode length and the success rate."""
    env = make_game(*VARIANTS[variant], seed=0)
    episodes = [list(run_episode(env, seed, **options)) for seed in range(episode_count)]
    return np.mean([(len(steps), steps[-1][1].success[0]) for steps in episodes], axis=0)


@pytest.mark.parametrize(
    ("variant", "episode_count", "max_mean_length"),
    [
        ("pp_v0", 100, 11),
        ("pp_v1", 100, 5.7),
        ("pp_10x10", 25, 16),
        ("usar", 40, 11.5),
        ("usar_scout", 60, 17),
        ("signal", 30, 2),
    ],
)
def test_teams_always_succeed_within_the_mean_length_bound(variant, episode_count, max_mean_length):
    mean_length, success_rate = evaluate_team(variant, episode_count)
    assert success_rate == 1
    assert mean_length <= max_mean_length


@pytest.mark.parametrize("variant", ["pp_v0", "usar_scout", "signal"])
def test_success_rate_drops_without_messages(variant):
    assert evaluate_team(variant, 12, channel=lambda decision: None)[1] < 0.7


@pytest.mark.parametrize("variant", ["pp_v0", "signal"])
def test_beliefs_are_parsed_as_messages(variant):
    assert evaluate_team(variant, 20, channel=lambda decision: decision.belief)[1] >= 0.9


def test_coin_game_players_collect_own_coins_and_rarely_steal():
    totals = Counter()
    for _, step in run_episode(make_game("coin_game", seed=0), seed=0):
        totals.update({event: counts.sum() for event, counts in step.events.items()})
    assert totals["own_coins"] > 140
    assert totals["stolen_coins"] <= 2


@parametrize_variants
def test_each_key_has_unique_messages_that_parse_back_to_it(variant):
    env = make_game(*VARIANTS[variant])
    player, rows = make_scripted_team(env)[0], enumerate_rows(env, seed=0)
    assert len({row.message for row in rows}) == len(rows)
    for row in rows:
        assert (row.action, row.episode, row.step) == (None, None, None)
        assert player.templates.parse(row.message) == player.describe_key(row.key)


@parametrize_variants
def test_rollout_sentences_round_trip_through_parse_and_render(variant):
    env = make_game(*VARIANTS[variant], seed=0)
    templates = make_scripted_team(env)[0].templates
    decisions = [
        decision for seed in range(3) for team, _ in run_episode(env, seed) for decision in team
    ]
    for text in {text for decision in decisions for text in (decision.message, decision.belief)}:
        statements = templates.parse(text.upper())
        assert text in [templates.render(statements, style) for style in range(NUM_STYLES)]


@parametrize_variants
def test_enumerated_keys_cover_random_rollouts(variant):
    env, rng = make_game(*VARIANTS[variant], num_games=64, seed=0), np.random.default_rng(0)
    keys, view = {row.key for row in enumerate_rows(env, seed=0)}, env.reset()
    for _ in range(40):
        assert set(map(tuple, env.compute_keys(view.obs[view.alive]).tolist())) <= keys
        view = env.step(sample_legal_actions(view, rng)).view


@parametrize_variants
@settings(max_examples=4, deadline=None, derandomize=True)
@given(noise=st.text(max_size=40), seed=st.integers(0, 2**32))
def test_unparseable_text_does_not_change_decisions(variant, noise, seed):
    def collect_decisions(channel):
        env = make_game(*VARIANTS[variant], seed=seed)
        return [team for team, _ in run_episode(env, seed, channel)]

    assert collect_decisions(lambda decision: f"{noise}. {decision.message}") == collect_decisions(
        lambda decision: decision.message
    )


@parametrize_variants
def test_actions_stay_legal_under_false_reports(variant):
    env, rng = make_game(*VARIANTS[variant], seed=0), np.random.default_rng(0)
    # Sentences from the largest variant also refer to cells outside this variant's grid.
    largest = make_game(*VARIANTS["pp_10x10" if variant.startswith("pp") else variant])
    false_reports = [
        text for row in enumerate_rows(largest, seed=0) for text in (row.message, row.belief)
    ]
    for seed in range(3):
        assert list(
            run_episode(env, seed, lambda decision: false_reports[rng.integers(len(false_reports))])
        )


def test_predator_moves_to_reported_prey_and_discards_a_disproved_report():
    env = make_game("predator_prey", {"vision": 0})
    player = make_scripted_team(env, seed=0)[0]

    def act_at(cell, inbox):
        env.predators[0], env.prey[0] = cell, 24
        return player.act(Turn(0, 1, env.get_view().obs[0, 0], np.ones(5, dtype=bool), inbox))

    decision = act_at(6, {1: "I have caught the prey at row B, column 3. I will stay."})
    assert env.text.action_names[decision.action] == "right"
    assert decision.belief.endswith("at row B, column 3.")
    assert player.templates.parse(act_at(7, {}).belief) == {"not_found": {}}


def test_external_env_has_no_scripted_team():
    with pytest.raises(InputError, match=r"No scripted team exists for env 'langcomm_envs\.usar"):
        make_scripted_team(make_game("langcomm_envs.usar:parallel_env"))


@parametrize_variants
def test_builtin_dataset_covers_every_key_and_matches_the_templates(variant):
    env, dataset = make_game(*VARIANTS[variant]), load_dataset(f"builtin:{variant}")
    dataset.check_env(env)
    player, keys = make_scripted_team(env)[0], map(tuple, dataset.compute_keys(env)[1].tolist())
    keyed_messages = set(zip(keys, dataset.frame["message"], strict=True))
    assert {key for key, _ in keyed_messages} == set(player.enumerate_keys())
    for key, message in keyed_messages:
        assert player.describe_key(key).items() <= player.templates.parse(message).items()
    assert all(map(player.templates.parse, dataset.texts("belief").sentences))
    assert (dataset.info.source, dataset.embedding_dim) == ("scripted", 384)


def test_builtin_datasets_total_under_15_mb():
    assert sum(path.stat().st_size for path in list_builtin_datasets().values()) < 15e6
