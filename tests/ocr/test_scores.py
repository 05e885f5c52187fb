import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.files.labels import TrueWord
from app.ml.ocr.layout import Reading, Word
from app.ocr.scores import Scorecard, comparable, edit_distance, matches, overlap

texts = st.text("abc", max_size=6)


def test_edit_distance_gives_the_textbook_values():
    pairs = [("kitten", "sitting"), ("flaw", "lawn"), ("", "abc"), ("intention", "execution")]
    assert [edit_distance(*pair) for pair in pairs] == [3, 2, 3, 5]


@given(texts, texts, texts)
def test_edit_distance_is_a_metric(one, other, third):
    assert edit_distance(one, other) == edit_distance(other, one)
    assert (edit_distance(one, other) == 0) == (one == other)
    assert edit_distance(one, other) <= edit_distance(one, third) + edit_distance(third, other)


def test_only_what_is_named_is_ignored():
    assert comparable("No.  7\nA", []) == "No. 7 A"
    assert comparable("No. 7", ["case"]) == "no. 7"
    assert comparable("No. 7", ["punctuation", "spaces"]) == "No7"


def test_a_found_box_counts_for_one_true_box_that_it_half_covers():
    assert overlap((0, 0, 10, 10), (5, 0, 10, 10)) == pytest.approx(1 / 3)
    assert overlap((0, 0, 10, 10), (20, 20, 10, 10)) == 0
    true = [(0, 0, 10, 10), (1, 0, 10, 10), (50, 0, 10, 10)]
    assert matches(true, [(55, 0, 10, 10), (1, 0, 10, 10)]) == {1: 1}


def box(row):
    return (0, 20 * row, 20, 10)


class FlawedReader:
    """Of five words, it misses one, cuts two wrongly and misreads one. It also imagines two."""

    def read(self, image):
        found = {0: "ab", 2: "x", 3: "xxh", 4: "ix", 7: "no", 8: "no"}
        return Reading([Word(text, box(row), 1, row, []) for row, text in found.items()], None, [])

    def read_boxes(self, image, boxes):
        return [Word(text, box(0), 1, 0, []) for text in ("ab", "cd", "x", "xxh", "ix")]

    def read_characters(self, image, boxes):
        return Word(("ab", "cd", "ef", "gh", "ix")[boxes[0][1] // 20], box(0), 1, 0, [])


def findings(cuts):
    words = [
        TrueWord(text=text, box=list(box(row)), char_boxes_xywh=[list(box(row))] * cuts)
        for row, text in enumerate(("ab", "cd", "ef", "gh", "ij"))
    ]
    scorecard = Scorecard(FlawedReader(), [])
    scorecard.add("a.png", np.zeros((200, 20), np.uint8), words)
    return scorecard.findings()


def test_each_mistake_is_charged_to_the_stage_that_made_it():
    found = findings(cuts=2)
    assert found["metrics"] == {
        "word_accuracy": 1 / 5,
        "character_accuracy": (10 - 2 - 2 - 2 - 1) / 10,
        "detection_precision": 4 / 6,
        "detection_recall": 4 / 5,
    }
    gains = {each["stage"]: each["gain"] for each in found["stages"]}
    assert gains == pytest.approx({"detection": 0.2, "segmentation": 0.4, "recognition": 0.2})
    assert found["work_on"] == "segmentation"
    assert found["mistakes"][0] == {"file": "a.png", "box": box(1), "text": "cd", "read": ""}


def test_without_character_boxes_two_stages_are_one():
    gains = {each["stage"]: each["gain"] for each in findings(cuts=0)["stages"]}
    assert gains == pytest.approx({"detection": 0.2, "segmentation and recognition": 0.6})
