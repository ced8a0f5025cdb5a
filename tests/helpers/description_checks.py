"""Extracts the key that a model-written description states, with no language model."""

import re

NEGATION = (
    r"n't|\b(no|not|nothing|none|cannot|without|neither|nor|nowhere|out of|empty|free|clear"
    r"|lack\w*|hidden|unseen)\b"
)
COLOURS = r"\b(red|green|blue)\b"
NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "eight": 8}
NUMBER = rf"(\d|{'|'.join(NUMBERS)})"


def parse_number(text):
    return int(NUMBERS.get(text, text))


def find_numbers(noun, sentence):
    matches = re.findall(rf"\b{noun}s? (?:number |is |here is )?{NUMBER}\b", sentence.lower())
    return {parse_number(match) for match in matches}


def check_predator_prey(sentence, row, col, prey_row, prey_col):
    cells = re.findall(r"\b([A-E])([1-5])\b", sentence)
    rows = re.findall(r"\b[Rr]ow ([A-E])\b", sentence) + [cell[0] for cell in cells]
    cols = find_numbers("column", sentence) | {int(cell[1]) for cell in cells}
    is_negated = bool(re.search(NEGATION, sentence.lower()))
    return (
        {"ABCDE".index(name) for name in rows} == {row, prey_row} - {None}
        and {number - 1 for number in cols} == {col, prey_col} - {None}
        and is_negated == (prey_row is None)
    )


def check_usar(sentence, room, bomb, colours):
    is_negated = bool(re.search(NEGATION, sentence.lower()))
    return (
        find_numbers("room", sentence) == {room}
        and find_numbers("bomb", sentence) == {bomb} - {None}
        and re.findall(COLOURS, sentence.lower()) == (colours or "").split()
        and (colours is not None or is_negated)
    )


def check_coin_game(sentence, colour, nearest_coin, direction, distance):
    text = sentence.lower()
    if set(re.findall(COLOURS, text)) != {colour, nearest_coin} - {"none"}:
        return False
    if direction is None:
        return bool(re.search(NEGATION, text))
    text = text.replace("in front", "ahead").replace("at my back", "behind")
    directions = re.findall(r"\b(ahead|behind|left|right)\b", text)
    is_far = bool(re.search(r"\b(far|distant|long way|distance)\b", text))
    return set(directions) == {direction} and is_far == (distance == "far")


CHECKS = {"predator_prey": check_predator_prey, "usar": check_usar, "coin_game": check_coin_game}


def find_false_descriptions(dataset):
    """Returns the descriptions that do not state exactly the values of their key."""
    frame = dataset.frame[dataset.frame["action"].isna()]
    rows = frame[["message", *dataset.info.key_fields]].astype(object)
    rows = rows.where(rows.notna(), None).itertuples(index=False)
    return [row for row in rows if not CHECKS[dataset.info.game](*row)]
