import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from app.errors import InvalidInput
from app.exports.opening import open_bundle
from app.files.images import decode
from app.ml.ocr.chance import Chance
from app.ml.ocr.labelled import labelled_samples
from app.ml.ocr.training import Material, train
from app.ml.run import Run
from benchmarks.photographs import close_ups
from tests.support.readers import FONT, number
from tests.support.saving import dump


@pytest.fixture(scope="module")
def tiny(reader_bundle):
    return replace(open_bundle(reader_bundle)[1], words=[])


@pytest.fixture(scope="module")
def photos():
    return [
        (decode(each, "photo"), label["text"]) for each, label in close_ups(FONT, number, 10, 910)
    ]


def test_a_seed_and_a_number_of_rounds_repeat_a_reader():
    material = Material({"dots": FONT}, "01", backgrounds=[np.zeros((1, 3), np.uint8)])
    first, again, other = (dump(train(material, 1, Run(seed), rounds=2)) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("material", "message"),
    [
        (Material(alphabet=" \n"), "0 characters"),
        (Material(fonts={"notes.txt": b"no font"}), "'notes.txt' cannot be drawn"),
        (Material(alphabet="01", words=["two"]), "No listed word"),
    ],
)
def test_unusable_material_is_refused(material, message):
    with pytest.raises(InvalidInput, match=message):
        material.check()


def test_labelled_photos_teach_their_own_characters_unless_they_cannot_fit(tiny, photos):
    random, taught = Chance(Run(), 0), []
    for image, text in photos:
        for X, y in labelled_samples(tiny, image, text, random):
            read = y < len(tiny.alphabet)
            assert {tiny.alphabet[label] for label in y[read]} <= set(text)
            taught += list(tiny.recogniser.scores(X[read]).argmax(axis=1) == y[read])
        assert labelled_samples(tiny, image, text * 6, random) == []
    assert len(taught) > 30
    assert np.mean(taught) > 0.8


def drawn(text):
    image = Image.new("L", (200, 56), 230)
    ImageDraw.Draw(image).text((12, 4), text, 20, ImageFont.truetype(io.BytesIO(FONT), 44))
    return np.asarray(image)


def test_a_word_list_settles_a_doubtful_character_and_leaves_clear_words(tiny):
    either = drawn("4037") // 2 + drawn("4087") // 2
    for word in ("4037", "4087"):
        listed = replace(tiny, words=["1200", word])
        assert listed.read_line(either).text == word
        assert listed.read_line(drawn("4951")).text == "4951"


def test_a_reader_from_outside_is_sound_only_if_its_arrays_fit(tiny):
    network, prior = tiny.recogniser, tiny.prior
    changes = [
        {"alphabet": tiny.alphabet + "A"},
        {"splitter": tiny.aligner},
        {"recogniser": replace(network, parameters=network.parameters[1:])},
        {"recogniser": replace(network, parameters=network.parameters.astype(np.float64))},
        {"recogniser": replace(network, parameters=network.parameters * np.nan)},
        {"prior": replace(prior, letters=prior.kinds)},
    ]
    assert tiny.sound()
    assert not any(replace(tiny, **change).sound() for change in changes)


def test_true_character_boxes_are_read_with_a_word_list(tiny):
    content, label = close_ups(FONT, lambda random: "2048", 1, 911)[0]
    listed = replace(tiny, words=["2048", "731"])
    assert listed.read_characters(decode(content), label["char_boxes_xywh"]).text == "2048"
