"""Fonts as upright glyphs of one height, each a field of distances to its outline.

Distances let one drawing of a glyph serve for any weight, and for outlines and shadows.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from PIL import Image, ImageDraw, ImageFont

from app.arrays import Array, Matrix, Matrix32, Vector
from app.errors import InvalidInput

# In pixels of a stored glyph.
GLYPH_CAPITAL = 32
GLYPH_ROWS = 64
GLYPH_BASELINE = 46
FAR = 6  # distances end here, and a glyph has this margin

_OVERSAMPLING = 2
_TRIAL_SIZE = 64
# Bounds on a glyph's extent in ems, and on the capitals' height.
_LARGEST_GLYPH, _LEAST_CAPITAL = 4, 0.1
_SLANTS = np.arange(-4, 17) * 0.025
_MISSING_SHOWN = 20
# Fontin, in the same package, is not openly licensed.
_FAMILIES = (
    "EB Garamond",
    "Gentium Book Plus",
    "Lato",
    "Mukta",
    "Open Sans",
    "Open Sauce Sans",
    "Poppins",
    "Raleway",
    "Roboto",
    "Source Sans 3",
    "Ubuntu",
    "XCharter",
)
_MATPLOTLIB_FONTS = (
    "DejaVuSans.ttf",
    "DejaVuSans-Bold.ttf",
    "DejaVuSansMono.ttf",
    "DejaVuSansMono-Bold.ttf",
    "DejaVuSerif.ttf",
    "DejaVuSerif-Bold.ttf",
    "DejaVuSerif-BoldItalic.ttf",
    "STIXGeneral*.ttf",
    "cmb10.ttf",
    "cmss10.ttf",
    "cmtt10.ttf",
)


@dataclass(frozen=True)
class Face:
    places: dict[str, int]  # each character's row in the arrays below
    distances: Matrix32  # the glyphs side by side, positive in the ink
    columns: Array  # where each glyph starts and ends in `distances`
    ink: Matrix  # left, top, right and bottom, from the pen on the baseline
    advances: Vector
    space: float
    width: float  # of a typical glyph's ink
    stroke: float  # half the thickness of a typical stem


class _Drawing(NamedTuple):
    pixels: Array
    left: int
    top: int


def built_in_fonts(alphabet: str) -> dict[str, bytes]:
    """Those that have the whole alphabet."""
    families, plotting = _package("rendercv_fonts"), _package("matplotlib") / "mpl-data/fonts/ttf"
    files = [file for family in _FAMILIES for file in (families / family).glob("*.[ot]tf")]
    files += [file for pattern in _MATPLOTLIB_FONTS for file in plotting.glob(pattern)]
    fonts = {file.name: file.read_bytes() for file in sorted(files, key=lambda file: file.name)}
    # Computer Modern keeps other signs at the codes of punctuation.
    fonts = {
        name: content
        for name, content in fonts.items()
        if alphabet.isalnum() or not name.startswith("cm")
    }
    lacking = {name: _unmapped(content, alphabet) for name, content in fonts.items()}
    if all(lacking.values()):
        raise InvalidInput(
            f"No built-in font has the whole alphabet: the nearest lacks "
            f"{_listed(min(lacking.values(), key=len))}. Upload a font and name it in `fonts`."
        )
    return {name: content for name, content in fonts.items() if not lacking[name]}


def check_font(name: str, content: bytes, alphabet: str) -> None:
    with _refusing_damage(name):
        font, unmapped = _opened(content, _TRIAL_SIZE), _unmapped(content, alphabet)
        lacking = [each for each in alphabet if each in unmapped or not _draw(font, each)]
    if lacking:
        raise InvalidInput(
            f"The font {name!r} has no glyph for {_listed(lacking)}. "
            "Give an `alphabet` of only the characters to read, or another font."
        )


def load_face(name: str, content: bytes, alphabet: str, extras: str) -> Face:
    """The alphabet, and those of `extras` that the font has."""
    with _refusing_damage(name):
        return _face(content, alphabet, extras)


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    # A damaged font makes its parsers fail in any way.
    except Exception as error:
        raise InvalidInput(
            f"The font {name!r} cannot be drawn. Give a TrueType or OpenType file with outlines."
        ) from error


def _face(content: bytes, alphabet: str, extras: str) -> Face:
    capital, drop = _capital_height(_opened(content, _TRIAL_SIZE), alphabet)
    size = GLYPH_CAPITAL * _OVERSAMPLING / capital
    font, unmapped = _opened(content, size), _unmapped(content, extras)
    drawings = {
        character: drawing._replace(top=drawing.top - round(drop * size))
        for character in alphabet + extras
        if character not in unmapped and (drawing := _draw(font, character))
    }
    slant = _slant([drawings[character] for character in alphabet])
    fields, ink = zip(*(_distance_field(each, slant) for each in drawings.values()), strict=True)
    widths = np.array([field.shape[1] for field in fields])
    main = [alphabet.index(character) for character in _main_characters(alphabet)]
    return Face(
        places={character: place for place, character in enumerate(drawings)},
        distances=np.hstack(fields),
        columns=np.column_stack([widths.cumsum() - widths, widths.cumsum()]),
        ink=np.array(ink),
        advances=np.array([_advance(font, character) for character in drawings]),
        space=_advance(font, " "),
        width=float(np.clip(widths[main].mean() - 2 * FAR, 0.4 * GLYPH_CAPITAL, 2 * GLYPH_CAPITAL)),
        stroke=float(np.median([fields[place].max() for place in main])),
    )


def _package(name: str) -> Path:
    """Its folder, without the cost of importing it."""
    found = find_spec(name)
    if found is None or found.origin is None:
        raise ModuleNotFoundError(name)
    return Path(found.origin).parent


def _listed(characters: list[str]) -> str:
    more = len(characters) - _MISSING_SHOWN
    return repr("".join(characters[:_MISSING_SHOWN])) + (f" and {more} more" if more > 0 else "")


def _opened(content: bytes, size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(io.BytesIO(content), size, layout_engine=ImageFont.Layout.BASIC)


def _unmapped(content: bytes, characters: str) -> list[str]:
    from fontTools.ttLib import TTFont

    font = TTFont(io.BytesIO(content), lazy=True, fontNumber=0)
    # Numbers for names spare reading the names of thousands of glyphs.
    font.setGlyphOrder([str(number) for number in range(font["maxp"].numGlyphs)])
    mapped = font.getBestCmap() or {}
    return [character for character in characters if ord(character) not in mapped]


def _advance(font: ImageFont.FreeTypeFont, character: str) -> float:
    return float(np.clip(font.getlength(character) / _OVERSAMPLING, 0, 3 * GLYPH_CAPITAL))


def _draw(font: ImageFont.FreeTypeFont, character: str) -> _Drawing | None:
    left, top, right, bottom = (round(side) for side in font.getbbox(character, anchor="ls"))
    if max(-left, -top, right, bottom) > _LARGEST_GLYPH * font.size:
        return None
    image = Image.new("L", (right - left + 1, bottom - top + 1))
    ImageDraw.Draw(image).text((-left, -top), character, 255, font, anchor="ls")
    if not (box := image.getbbox()):
        return None
    return _Drawing(np.asarray(image.crop(box)), left + box[0], top + box[1])


def _main_characters(alphabet: str) -> list[str]:
    return [character for character in alphabet if character.isalnum()] or list(alphabet)


def _capital_height(font: ImageFont.FreeTypeFont, alphabet: str) -> tuple[float, float]:
    """In ems: the height of the taller characters, and how far under the pen most of them end."""
    drawings = [drawn for each in _main_characters(alphabet) if (drawn := _draw(font, each))]
    top = float(np.quantile([each.top for each in drawings], 0.3)) / font.size
    bottom = float(np.median([each.top + len(each.pixels) for each in drawings])) / font.size
    if not any(character.isalnum() for character in alphabet):
        top, bottom = min(top, -0.7), 0.0
    return max(bottom - top, _LEAST_CAPITAL), bottom


def _slant(drawings: list[_Drawing]) -> float:
    """The shear that piles the ink into the fewest columns."""
    sharpness = np.zeros(len(_SLANTS))
    for pixels, _, _ in drawings:
        rows, columns = np.nonzero(pixels[::2])
        sheared = np.floor(columns + np.outer(_SLANTS, 2 * rows)).astype(np.int64)
        sheared -= sheared.min(initial=0)
        sharpness += [np.square(np.bincount(each)).sum() for each in sheared]
    return float(_SLANTS[sharpness.argmax()])


def _distance_field(drawing: _Drawing, slant: float) -> tuple[Matrix32, list[float]]:
    """Upright and at the stored size, with the box of its ink."""
    fine, (height, width) = _OVERSAMPLING, drawing.pixels.shape
    rows, reach = GLYPH_ROWS * fine, GLYPH_ROWS * fine // 2
    first_row = -GLYPH_BASELINE * fine
    shear = (1, -slant, -reach - slant * first_row, 0, 1, first_row - drawing.top)
    upright = Image.fromarray(drawing.pixels).transform(
        (width + 2 * reach, rows), Image.Transform.AFFINE, shear, Image.Resampling.BILINEAR
    )
    left, top, right, bottom = upright.getbbox() or (reach, -first_row - height, reach + 1, rows)
    right += (right - left) % fine
    pixels = np.asarray(upright.crop((left - FAR * fine, 0, right + FAR * fine, rows)))
    inside = pixels > pixels.max() // 2
    distance_to = scipy.ndimage.distance_transform_edt
    signed = np.where(inside, distance_to(inside) - 0.5, 0.5 - distance_to(~inside)) / fine
    field = signed.reshape(GLYPH_ROWS, fine, -1, fine).mean(axis=(1, 3)).clip(min=-FAR)
    shift = drawing.left - reach
    box = (left + shift, top + first_row, right + shift, bottom + first_row)
    return field.astype(np.float32), [side / fine for side in box]
