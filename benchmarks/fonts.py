"""Fonts to try readers on: a dot-matrix one built here, and two that are installed."""

import io
from pathlib import Path

import matplotlib
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

SEVEN_SEGMENT = Path("/usr/share/fonts/truetype/dseg/DSEG7Classic-Italic.ttf")  # fonts-dseg
PLAIN = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")

# Seven rows from the top, each five dots as the bits of one byte.
_DOTS = {
    "0": "0e11131519110e", "1": "040c040404040e", "2": "0e11010204081f", "3": "1f02040201110e",
    "4": "02060a121f0202", "5": "1f101e0101110e", "6": "0608101e11110e", "7": "1f010204080808",
    "8": "0e11110e11110e", "9": "0e11110f01020c", "A": "040a11111f1111", "B": "1e11111e11111e",
    "C": "0e11101010110e", "D": "1c12111111121c", "E": "1f10101e10101f", "F": "1f10101e101010",
    "G": "0e11101711110f", "H": "1111111f111111", "I": "1f04040404041f", "J": "0702020202120c",
    "K": "11121418141211", "L": "1010101010101f", "M": "111b1515111111", "N": "11111915131111",
    "O": "0e11111111110e", "P": "1e11111e101010", "Q": "0e11111115120d", "R": "1e11111e141211",
    "S": "0f10100e01011e", "T": "1f040404040404", "U": "1111111111110e", "V": "11111111110a04",
    "W": "1111111515150a", "X": "11110a040a1111", "Y": "1111110a040404", "Z": "1f01020408101f",
    "/": "01010204081010", "-": "0000001f000000", " ": "00000000000000",
}  # fmt: skip
DOT_MATRIX_ALPHABET = "".join(_DOTS).strip()
_PITCH, _RADIUS, _COLUMNS, _ROWS = 100, 42, 5, 7


def _glyph(rows: bytes):
    pen = TTGlyphPen(None)
    for row, bits in enumerate(rows):
        for column in range(_COLUMNS):
            if bits >> (_COLUMNS - 1 - column) & 1:
                x, y = (column + 1) * _PITCH, (_ROWS - row) * _PITCH - _PITCH // 2
                corners = [(-1, -1), (-1, 1), (1, 1), (1, -1)]
                # Control points alone make a closed, nearly round curve.
                pen.qCurveTo(*[(x + _RADIUS * a, y + _RADIUS * b) for a, b in corners], None)
                pen.closePath()
    return pen.glyph()


def dot_matrix() -> bytes:
    """A TrueType file of round dots on a 5 x 7 grid, as an inkjet coder prints."""
    names = {character: f"uni{ord(character):04X}" for character in _DOTS}
    glyphs = {".notdef": _glyph(b"")}
    glyphs |= {names[character]: _glyph(bytes.fromhex(rows)) for character, rows in _DOTS.items()}
    builder = FontBuilder(10 * _PITCH)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(character): name for character, name in names.items()})
    builder.setupGlyf(glyphs)
    advance = (_COLUMNS + 1) * _PITCH
    builder.setupHorizontalMetrics({name: (advance, each.xMin) for name, each in glyphs.items()})
    builder.setupHorizontalHeader(ascent=8 * _PITCH, descent=-2 * _PITCH)
    builder.setupNameTable({"familyName": "Dot Matrix", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.updateHead(created=0, modified=0)
    builder.font.recalcTimestamp = False
    file = io.BytesIO()
    builder.save(file)
    return file.getvalue()
