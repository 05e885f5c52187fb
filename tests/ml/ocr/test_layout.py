import pytest

from app.ml.ocr.layout import Reading, Word, in_reading_order


def word(text, x, y, confidence=1.0):
    characters = [(x + 10 * place, y, 10, 20) for place in range(len(text))]
    return Word(text, (x, y, 10 * len(text), 20), confidence, 0, characters)


def text_of(*lines):
    return Reading(in_reading_order(list(lines)), None, []).text


def test_pieces_of_a_sloping_line_are_joined_from_the_left():
    pieces = (
        [word("three", 200, 2)],
        [word("below", 0, 40)],
        [word("one", 0, 16), word("two", 90, 8)],
    )
    assert text_of(*pieces) == "one two three\nbelow"


def test_a_place_that_was_read_twice_keeps_the_better_reading():
    assert (
        text_of([word("ead", 10, 1)], [word("reader", 0, 0)], [word("rcadcr", 0, 2, 0.8)])
        == "reader"
    )


def test_a_doubtful_short_word_needs_a_neighbour_and_railings_are_no_word():
    assert text_of([word("a", 0, 0, 0.9)], [word("IIlI", 0, 50)]) == ""
    assert text_of([word("a", 0, 0, 0.9), word("sign", 20, 0)]) == "a sign"


@pytest.mark.parametrize("slope", [-0.12, -0.05, 0.05, 0.12])
def test_the_lines_of_a_tilted_page_stay_apart_and_in_order(slope):
    rows = ["one", "two " * 14 + "ends", "three", "four " * 6 + "ends", "five"]
    lines = [
        [
            word(text, 60 * place, round(100 + 30 * row + slope * 60 * place))
            for place, text in enumerate(texts.split())
        ]
        for row, texts in enumerate(rows)
    ]
    assert text_of(*reversed(lines)).splitlines() == rows
