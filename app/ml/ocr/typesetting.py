"""A flat line of text, in a random variation of a font."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Array, Integers, Mask, Matrix, Matrix32
from app.ml.kernel import kernel
from app.ml.ocr.chance import Chance
from app.ml.ocr.fonts import FAR, GLYPH_BASELINE, GLYPH_CAPITAL, GLYPH_ROWS, Face

LINE_BASELINE = 80
# Marks that stand beside words. Those that are not in the alphabet are learned as nothing.
STRAY_MARKS = ".,'-:!"
_ROWS = 128
_MARGIN = 2 * GLYPH_CAPITAL
# Spreads of each glyph's own shear, of its narrowing upwards, and of the shift of its waist.
_WARPS = np.array([0.04, 0.08, 1.0])


@dataclass(frozen=True)
class Line:
    distances: Matrix32  # positive in the ink
    unlit: Matrix32 | None  # a display's segments that are off, yet show faintly
    classes: Integers  # places in the alphabet, and its length for a stray mark
    ink: Matrix  # each glyph's left, top, right and bottom
    spaced: Mask  # whether a space comes before each glyph
    width: float  # of a typical glyph
    stroke: float


def typeset(words: list[str], face: Face, alphabet: str, variety: float, random: Chance) -> Line:
    """`variety` runs from 0, which keeps to the font, to 1, which stands in for unseen fonts."""
    words = [_with_stray_mark(word, face, alphabet, variety, random) for word in words]
    text = "".join(words)
    places = np.array([face.places[character] for character in text])
    spaced = np.array([index == 0 for word in words for index in range(len(word))])
    weight = _weight(face, variety, random)
    scales = _scales(text, spaced, variety, random)
    pens = _pens(face, places, spaced, scales[:, 0], weight, variety, random)
    pens[:, 0] += _MARGIN - (pens[:, 0] + face.ink[places, 0] * scales[:, 0]).min()
    ink = (face.ink[places].reshape(-1, 2, 2) * scales[:, None] + pens[:, None]).reshape(-1, 4)
    shape = (_ROWS, int(ink[:, 2].max()) + _MARGIN)
    warps = random.arrays.normal(0, variety, (len(text), 3)) * _WARPS
    warps[:, 2] += random.gauss(0, 1.3 * variety)

    def drawn(glyphs: Integers, chosen: Mask) -> Matrix32:
        canvas = np.full(shape, -FAR, np.float32)
        placings = np.concatenate([pens, scales, warps], axis=1)[chosen]
        placings[:, 0] += (face.ink[glyphs, 0] - FAR) * placings[:, 2]
        _stamp(canvas, face.distances, face.columns[glyphs], placings)
        return canvas

    distances, unlit = drawn(places, places >= 0), None
    if "8" in face.places and random.random() < 0.4 * (1 - variety):
        eight = face.places["8"]
        cells = face.advances[places] == face.advances[eight]
        unlit = drawn(np.full(cells.sum(), eight), cells) + np.float32(weight)
    _change_contrast(distances, face.stroke + weight, variety, random)
    distances += np.float32(weight)
    _add_surroundings(distances, ink, random)
    ink += np.array([-1, -1, 1, 1]) * weight
    ink[:, 2] = np.maximum(ink[:, 2], ink[:, 0] + 1)
    classes = np.minimum(places, len(alphabet))
    return Line(distances, unlit, classes, ink, spaced, face.width + weight, face.stroke + weight)


def _with_stray_mark(word: str, face: Face, alphabet: str, variety: float, random: Chance) -> str:
    mark = random.choice(STRAY_MARKS)
    if random.random() > 0.15 * variety or mark in alphabet or mark not in face.places:
        return word
    place = random.choice((len(word), random.randint(0, len(word))))
    return word[:place] + mark + word[place:]


def _weight(face: Face, variety: float, random: Chance) -> float:
    """How far the outline moves outwards."""
    if random.random() < 0.3:
        return 0.0
    heaviest = max(0.4, min(1.0 + 0.8 * variety, 5.2 - face.stroke))
    return random.triangular(-(0.25 + 0.25 * variety) * face.stroke, heaviest, 0.4 * variety)


def _scales(text: str, spaced: Mask, variety: float, random: Chance) -> Matrix:
    scales = np.ones((len(text), 2))
    scales[:, 0] += random.arrays.uniform(-0.18 * variety, 0.18 * variety, len(text))
    if text.isupper() and random.random() < 0.12 * variety:
        scales[spaced] *= random.uniform(1.1, 1.4)
    return scales


def _pens(
    face: Face,
    places: Integers,
    spaced: Mask,
    widths: Array,
    weight: float,
    variety: float,
    random: Chance,
) -> Matrix:
    """The x and y at which each glyph is drawn."""
    wide = random.random() < 0.15
    tracking = random.uniform(2, 6 + 8 * variety) if wide else random.gauss(0, 0.6 + variety)
    tracking = max(tracking, -0.5 - 2.5 * variety) + 1.5 * weight * variety
    space = max(face.space, 0.25 * GLYPH_CAPITAL) * random.uniform(1 - 0.3 * variety, 1.4) + max(
        tracking, 0
    )
    if random.random() < 0.15:
        space += random.uniform(0, 1.2 * GLYPH_CAPITAL)
    advances = face.advances[places] * widths
    # A mark with no advance, as a display's point, stays midway between its neighbours.
    steps = advances + tracking * (advances > 0)
    x = (steps + space * spaced).cumsum() - steps - tracking / 2 * (advances == 0)
    wobble = random.choice((0.2, 0.2, 0.3 + variety))
    pens = random.arrays.normal(0, wobble, (len(x), 2))
    pens[:, 1] += LINE_BASELINE
    pens[:, 0] += x
    return pens


def _change_contrast(distances: Matrix32, stroke: float, variety: float, random: Chance) -> None:
    """Thicken or thin the stems alone, or the bars alone."""
    if random.random() > 0.45 * variety:
        return
    view = distances if random.random() < 0.4 else distances.T
    combine = np.minimum if stroke > 2.6 and random.random() < 0.6 else np.maximum
    view[1:-1] = combine(view[:-2], view[2:])


def _add_surroundings(distances: Matrix32, ink: Matrix, random: Chance) -> None:
    """Other lines, rules and the sides of a frame."""
    left, top = (int(side) for side in ink[:, :2].min(axis=0))
    right, bottom = (int(side) for side in ink[:, 2:].max(axis=0))
    if random.random() < 0.3:
        others = np.roll(distances, random.randint(-60, 60), axis=1)
        pitch = min(max(bottom - top, GLYPH_CAPITAL) + random.randint(2, 18), _ROWS - 1)
        if random.random() < 0.6:
            np.maximum(distances[pitch:], others[:-pitch], out=distances[pitch:])
        if random.random() < 0.6:
            np.maximum(distances[:-pitch], others[pitch:], out=distances[:-pitch])
    if random.random() < 0.25:
        thickness = random.choice((1, 2, 3, 5, 40))
        above, below = (max(top - random.randint(2, 14), 0), bottom + random.randint(2, 14))
        before, after = left - random.randint(4, 24), right + random.randint(4, 24)
        frame = (
            distances[max(above - thickness, 0) : above],
            distances[below : below + thickness],
            distances[:, max(before - thickness, 0) : before],
            distances[:, after : after + thickness],
        )
        for side in frame:
            if random.random() < 0.5:
                side[:] = 1.5


@kernel
def _stamp(canvas: Matrix32, glyphs: Matrix32, columns: Integers, placings: Matrix) -> None:
    for glyph in range(len(columns)):
        first, width = columns[glyph, 0], columns[glyph, 1] - columns[glyph, 0]
        left, baseline, wide, tall, shear, taper, waist = placings[glyph]
        for y in range(len(canvas)):
            row = (y + 0.5 - baseline) / tall + GLYPH_BASELINE
            if 0 <= row < GLYPH_ROWS:
                # From -0.5 at the baseline to 0.5 at the capitals' top.
                rise = (GLYPH_BASELINE - row) / GLYPH_CAPITAL - 0.5
                row += waist * max(1 - 4 * rise * rise, 0.0)
                step = (1 + taper * rise) / wide
                start = left + shear * rise * GLYPH_CAPITAL + width * (wide - 1 / step) / 2
                source, target = glyphs[int(row), first:], canvas[y, int(start + 0.5) :]
                for x in range(min(int(width / step), len(target))):
                    target[x] = max(target[x], source[int((x + 0.5) * step)])
