import io

import numpy as np
import pytest
from fontTools import subset
from fontTools.ttLib import TTFont

from app.errors import InvalidInput
from app.ml.ocr.fonts import GLYPH_CAPITAL, built_in_fonts, check_font, load_face
from app.ml.ocr.training import DEFAULT_ALPHABET


@pytest.fixture(scope="module")
def fonts():
    return built_in_fonts(DEFAULT_ALPHABET)


@pytest.fixture(scope="module")
def digits_only(fonts):
    font, file, cutter = TTFont(io.BytesIO(fonts["cmss10.ttf"])), io.BytesIO(), subset.Subsetter()
    cutter.populate(text="0123456789 ")
    cutter.subset(font)
    font.save(file)
    return file.getvalue()


def test_the_built_in_fonts_are_many_and_fewer_have_other_scripts(fonts):
    assert len(fonts) >= 50
    assert 0 < len(built_in_fonts("ЖЯ")) < len(fonts)
    with pytest.raises(InvalidInput, match="lacks '漢'"):
        built_in_fonts("a漢")


@pytest.mark.parametrize("name", ["Roboto-Italic.ttf", "Lato-Italic.ttf", "Lato-Bold.ttf"])
def test_glyphs_are_set_upright_at_the_common_height(fonts, name):
    face = load_face(name, fonts[name], "HILT", ".漢")
    left, top, right, bottom = face.ink[face.places["I"]]
    assert (top, bottom) == pytest.approx((-GLYPH_CAPITAL, 0), abs=1)
    assert right - left < 2 * face.stroke + 2.5
    assert list(face.places) == list("HILT.")


def test_missing_glyphs_are_named(digits_only):
    check_font("digits", digits_only, "0123")
    with pytest.raises(InvalidInput, match="'digits' has no glyph for 'AB'"):
        check_font("digits", digits_only, "0A1B")


def test_a_damaged_font_is_refused_or_can_be_drawn(digits_only):
    random, refused = np.random.default_rng(0), 0
    for _ in range(60):
        damaged = np.frombuffer(digits_only, np.uint8).copy()
        damaged[random.integers(len(damaged), size=8)] = random.integers(256, size=8)
        try:
            check_font("damaged", damaged.tobytes(), "018")
            face = load_face("damaged", damaged.tobytes(), "018", ".")
        except InvalidInput:
            refused += 1
        else:
            assert np.isfinite(face.distances).all()
    assert 0 < refused < 60
