import io
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFont, ImageOps

from app import offline
from app.errors import InvalidInput
from app.ocr.scores import matches
from benchmarks.photographs import close_ups, scenes
from tests.support.images import encoded
from tests.support.readers import FONT, number
from tests.support.service import fresh_name, ok, refusal

PLACES = {"4096": (30, 40), "731": (260, 40), "58203": (90, 150)}
FACE = ImageFont.truetype(io.BytesIO(FONT), 44)


def lettering():
    """How much ink there is at each pixel of a sign."""
    ink = Image.new("L", (400, 240))
    for text, place in PLACES.items():
        ImageDraw.Draw(ink).text(place, text, 255, FACE)
    return ink


def sign():
    return ImageOps.invert(lettering())


def on_its_side():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(sign().rotate(90, expand=True), "JPEG", exif=exif)


def transparent(shade):
    return Image.merge("LA", [Image.new("L", lettering().size, shade), lettering()])


def read(api, reader, content, **query):
    return ok(api.post(f"/v1/models/{reader}/read", params=query, content=content))


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: encoded(sign()), id="PNG"),
        pytest.param(lambda: encoded(sign().convert("RGB"), "WebP"), id="WebP"),
        pytest.param(lambda: encoded(sign().convert("CMYK"), "JPEG"), id="CMYK"),
        pytest.param(lambda: encoded(sign().convert("P")), id="palette"),
        pytest.param(lambda: encoded(np.array(sign(), np.uint16) * 257), id="16-bit"),
        pytest.param(lambda: encoded(lettering()), id="light on dark"),
        pytest.param(lambda: encoded(transparent(0)), id="dark on transparent"),
        pytest.param(lambda: encoded(transparent(255)), id="light on transparent"),
        pytest.param(on_its_side, id="phone rotation"),
    ],
)
def test_words_come_in_reading_order_with_boxes_in_the_upright_image(api, reader, make):
    found = read(api, reader, make())
    assert (found["text"], found["width"], found["height"]) == ("4096 731\n58203", 400, 240)
    assert [word["line"] for word in found["words"]] == [0, 0, 1]
    assert all(0.5 < word["confidence"] <= 1 for word in found["words"])
    draw = ImageDraw.Draw(lettering())
    edges = [draw.textbbox(place, text, FACE) for text, place in PLACES.items()]
    true = [(left, top, right - left, bottom - top) for left, top, right, bottom in edges]
    assert matches(true, [word["box"] for word in found["words"]]) == {0: 0, 1: 1, 2: 2}


@pytest.mark.parametrize("degrees", [-4, 4])
def test_a_short_line_is_found_beside_long_tilted_ones(api, reader, degrees):
    lines = ["40962 58203 73946 20857 36490", "8642", "92730 46085 23579 80264 59382"]
    page = Image.new("L", (1100, 400), 255)
    ImageDraw.Draw(page).text((60, 110), "\n".join(lines), 0, FACE, spacing=24)
    tilted = page.rotate(degrees, Image.Resampling.BICUBIC, fillcolor=255)
    assert read(api, reader, encoded(tilted))["text"].splitlines() == lines


def test_photographed_strings_are_read_as_crops(api, reader):
    taken = close_ups(FONT, number, 20, seed=901)
    right = [read(api, reader, each, crop=True)["text"] == label["text"] for each, label in taken]
    assert sum(right) >= 17


def test_a_photo_without_text_gives_none(api, reader):
    for wall, _ in scenes(FONT, number, 3, seed=902, signs=0):
        found = read(api, reader, wall)
        assert (found["text"], found["words"]) == ("", [])


@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (16_384, 1), (1, 16_384), (2, 3), (300, 60)])
def test_a_blank_image_of_any_shape_gives_no_words(api, reader, size, crop):
    assert read(api, reader, encoded(Image.new("L", size, 200)), crop=crop)["words"] == []


def test_a_form_and_a_bundle_in_python_give_the_same_answer(api, reader, reader_bundle):
    content = encoded(sign())
    found = read(api, reader, content)
    assert ok(api.post(f"/v1/models/{reader}/read", files={"file": ("a.png", content)})) == found
    model = offline.load(reader_bundle)
    assert model.read(content) | {"model": reader, "version": 1} == found
    with pytest.raises(InvalidInput, match="Use `read`"):
        model.predict([[1]])


def test_a_key_is_for_one_image(api, reader):
    path, key = f"/v1/models/{reader}/read", {"Idempotency-Key": fresh_name()}
    first, again = (ok(api.post(path, content=encoded(sign()), headers=key)) for _ in range(2))
    assert first == again
    other = api.post(path, content=encoded(lettering()), headers=key)
    assert "different request" in refusal(other)


@pytest.mark.parametrize("action", ["read", "plots/stages"])
def test_what_is_no_image_is_refused(api, reader, action):
    path = f"/v1/models/{reader}/{action}"
    assert "empty" in refusal(api.post(path))
    assert "not an image" in refusal(api.post(path, json={"rows": [[1]]}))
    assert "a TIFF file" in refusal(api.post(path, content=encoded(sign(), "TIFF")))
    assert "damaged JPEG" in refusal(api.post(path, content=on_its_side()[:900]))
    assert "on a side" in refusal(api.post(path, content=encoded(Image.new("L", (20_000, 1)))), 413)
    assert '"corp"' in refusal(api.post(f"{path}?corp=true", content=encoded(sign())))


def test_the_plot_shows_each_stage_and_word(api, reader):
    def words_in_plot(image, **query):
        drawn = api.post(f"/v1/models/{reader}/plots/stages", params=query, content=encoded(image))
        assert drawn.headers["content-type"] == "image/svg+xml"
        return " ".join(ElementTree.fromstring(drawn.content).itertext())

    whole, line = words_in_plot(sign()), words_in_plot(sign().crop((85, 148, 235, 192)), crop=True)
    assert all(each in whole for each in ("Detection", "Segmentation", "Recognition", *PLACES))
    assert "58203" in line
    assert "Detection" not in line
    blank = encoded(Image.new("L", (1, 900)))
    png = api.post(f"/v1/models/{reader}/plots/stages?format=png", content=blank)
    assert Image.open(io.BytesIO(png.content)).format == "PNG"
