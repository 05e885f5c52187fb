"""From an untrusted image file to upright grey pixels."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image

from app.arrays import Array
from app.errors import FitserveError, InvalidInput, TooLarge
from app.files.signatures import IMAGE_FORMATS, format_of

MOST_PIXELS = 2**26
LONGEST_SIDE = 2**14

# Each scan of a progressive JPEG is a pass over the whole image, however short the scan is.
_SCAN_MARK, _MOST_SCANS = b"\xff\xda\x00", 100
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_WHITE = 255
_BACKDROPS = np.array([0, 128, _WHITE])
_LEAST_CONTRAST = 64


@contextmanager
def opened(content: bytes, name: str) -> Iterator[Image.Image]:
    """An image within the limits, of which only the header has been read."""
    format = format_of(content)
    if format not in IMAGE_FORMATS:
        found = f"a {format} file" if format else "not an image" if content else "empty"
        raise InvalidInput(f"{name} is {found}. Send a PNG, JPEG or WebP image.")
    if format == "JPEG" and content.count(_SCAN_MARK) > _MOST_SCANS:
        raise TooLarge(f"{name} has more than {_MOST_SCANS} scans. Save it as a plain JPEG.")
    too_large = TooLarge(
        f"{name} is over the limit of {MOST_PIXELS:,} pixels, or {LONGEST_SIDE:,} on a side. "
        "Scale it down."
    )
    try:
        with Image.open(io.BytesIO(content), formats=[format]) as image:
            if image.width * image.height > MOST_PIXELS or max(image.size) > LONGEST_SIDE:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except (FitserveError, MemoryError):
        raise
    except Exception as error:
        # Pillow's decoders raise errors of many types.
        raise InvalidInput(f"{name} is a damaged {format} file. Send it again, whole.") from error


def decode(content: bytes, name: str = "The body") -> Array:
    """Bytes of brightness, in rows from the top as a viewer would show them."""
    with opened(content, name) as image:
        image.draft("L", None)  # a JPEG's colours then need no decoding
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        grey = _grey(image)
        return np.array(grey if turn is None else grey.transpose(turn))


def shrunk(pixels: Array, width: int, height: int) -> Array:
    """No larger than this, and in the same proportions."""
    image = Image.fromarray(pixels)
    image.thumbnail((width, height))
    return np.array(image)


def _grey(image: Image.Image) -> Image.Image:
    if image.mode == "I;16":
        return _from_sixteen_bits(image)
    if image.has_transparency_data:
        grey, alpha = image.convert("RGBA").convert("LA").split()
        return _on_a_backdrop(grey, alpha)
    return image.convert("L")


def _from_sixteen_bits(image: Image.Image) -> Image.Image:
    """The top eight of those in use, since a sensor may fill only the lower 10 or 12."""
    levels = np.asarray(image)
    spare_bits = (int(levels.max()) // (_WHITE + 1)).bit_length()
    grey = Image.fromarray((levels >> spare_bits).astype(np.uint8))
    if "transparency" not in image.info:
        return grey
    return _on_a_backdrop(grey, Image.fromarray(levels != image.info["transparency"]))


def _on_a_backdrop(grey: Image.Image, alpha: Image.Image) -> Image.Image:
    """Black, grey or white: whichever hides the least of what is drawn."""
    distances = (_BACKDROPS[:, None] - np.arange(_WHITE + 1)) / _LEAST_CONTRAST
    hidden = np.exp(-(distances**2)) @ grey.histogram(alpha)
    return Image.composite(grey, Image.new("L", grey.size, int(_BACKDROPS[hidden.argmin()])), alpha)
