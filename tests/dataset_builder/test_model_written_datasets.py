"""The built-in model-written datasets describe every key, and each sentence states its key."""

import pytest

from helpers.description_checks import check_predator_prey, check_usar, find_false_descriptions
from langcomm_data.dataset import load_dataset


@pytest.mark.parametrize(
    ("name", "key_count"),
    [("pp_v0", 50), ("pp_v1", 194), ("usar", 225), ("usar_scout", 225), ("coin_game", 34)],
)
def test_every_key_has_three_true_model_written_descriptions(name, key_count):
    dataset = load_dataset(f"builtin:{name}_llm")
    assert dataset.info.format_source().startswith("model-written")
    assert dataset.info.situations.all.described == key_count
    assert len(dataset) == 3 * key_count
    assert find_false_descriptions(dataset) == []


def test_checks_reject_a_wrong_cell_a_false_sighting_and_a_wrong_order():
    assert check_predator_prey("I am at B3 and see the prey at C3.", 1, 2, 2, 2)
    assert not check_predator_prey("I am at B3 and see the prey at C4.", 1, 2, 2, 2)
    assert not check_predator_prey("The prey is at B3.", 1, 2, None, None)
    assert not check_usar("Bomb 3 in room 5 needs red and then blue.", 5, 3, "blue red")
