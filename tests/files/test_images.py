import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from app.errors import InvalidInput, TooLarge
from app.files.images import decode
from tests.support.images import encoded

INK = np.zeros((32, 48), bool)
INK[8:16, 8:32] = True
PAGE = np.where(INK, 20, 230).astype(np.uint8)


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *(("PNG", mode) for mode in ("L", "LA", "P", "RGB", "RGBA")),
        *(("JPEG", mode) for mode in ("L", "RGB", "CMYK")),
        *(("WebP", mode) for mode in ("RGB", "RGBA")),
    ],
)
def test_every_colour_mode_gives_the_same_grey(format, mode):
    pixels = decode(encoded(Image.fromarray(PAGE).convert(mode), format, quality=98))
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels, PAGE.astype(int), atol=6)


@pytest.mark.parametrize("scale", [256, 16, 4, 1])
def test_sixteen_bits_keep_their_contrast(scale):
    np.testing.assert_array_equal(decode(encoded(PAGE.astype(np.uint16) * scale)), PAGE)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WebP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_turned_as_a_viewer_would(format, orientation):
    image = Image.fromarray(PAGE)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    pixels = decode(encoded(image, format, exif=image.getexif(), quality=98))
    np.testing.assert_array_equal(pixels < 128, np.array(ImageOps.exif_transpose(image)) < 128)


@pytest.mark.parametrize("ink", [0, 60, 128, 200, 255])
def test_ink_of_any_shade_shows_on_a_transparent_ground(ink):
    # The clear pixels have the ink's own colour, so that only their alpha tells them apart.
    layers = np.dstack([np.full_like(PAGE, ink), INK * np.uint8(255)])
    palette = Image.fromarray(INK.astype(np.uint8)).convert("P")
    palette.putpalette([ink] * 6)
    for content in (encoded(layers), encoded(palette, transparency=0)):
        pixels = decode(content).astype(int)
        assert set(pixels[INK]) == {ink}
        assert abs(pixels[~INK] - ink).min() >= 127


def test_dark_and_light_ink_both_show_in_one_transparent_image():
    shades = np.where(np.arange(48) < 20, 0, 255) * np.ones_like(PAGE)
    pixels = decode(encoded(np.dstack([shades, INK * 255]).astype(np.uint8)))
    assert set(pixels[INK]) == {0, 255}
    assert set(pixels[~INK]) == {128}


def test_a_transparent_level_of_sixteen_bits_is_not_taken_for_ink():
    pixels = decode(encoded(INK.astype(np.uint16), transparency=0))
    assert (set(pixels[INK]), set(pixels[~INK])) == ({1}, {255})


@given(st.sampled_from(["PNG", "JPEG", "WebP"]), st.integers(0), st.binary(max_size=4))
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_damaged_image_is_read_or_refused(format, place, patch):
    content = encoded(PAGE, format)
    at = place % len(content)
    try:
        assert decode(content[:at] + patch + content[at + 4 :]).ndim == 2
    except (InvalidInput, TooLarge) as error:
        detail = error.detail
    else:
        return
    assert detail.startswith("The body")
