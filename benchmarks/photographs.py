"""Text as a camera might see it. It shares no code with the synthesis that readers learn from.

A sign is drawn flat and large, seen at an angle, lit unevenly, blurred, sampled and compressed.
"""

import io
import json
import zipfile
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

_DRAWN_SIZE = 96
_FINER = 3  # the sign is warped at this multiple of the sensor's resolution
# Ink and ground: liquid crystal, lit displays, labels, cardboard, metal and signs.
_COLOURS = [
    ((35, 42, 38), (160, 175, 150)),
    ((255, 90, 60), (30, 10, 10)),
    ((110, 250, 140), (12, 28, 18)),
    ((25, 25, 35), (238, 235, 225)),
    ((40, 30, 28), (190, 155, 110)),
    ((30, 35, 70), (175, 180, 188)),
    ((245, 245, 240), (25, 70, 150)),
]


class Photograph(NamedTuple):
    content: bytes  # a JPEG file
    label: dict  # its row of a labels file, but for the name


def meter_reading(random):
    digits = "".join(random.choice(list("0123456789"), random.integers(4, 9)))
    point = len(digits) - random.integers(1, 4)
    return f"{digits[:point]}.{digits[point:]}" if random.random() < 0.5 else digits


def date_or_lot_code(random):
    if random.random() < 0.3:
        return "{:02}/{:02}/{:02}".format(*random.integers([1, 1, 20], [29, 13, 40]))
    symbols = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ" + "0123456789" * 2)
    code = "".join(random.choice(symbols, random.integers(5, 10)))
    return f"{code[:3]}-{code[3:]}" if random.random() < 0.3 else code


def _smooth(random, size, cells):
    """A field between -1 and 1 with about so many hills across and down."""
    coarse = random.uniform(-1, 1, cells[::-1]).astype(np.float32)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def _sign(random, font, text, margin):
    """The flat sign, and the corners of each character's ink on it."""
    face = ImageFont.truetype(io.BytesIO(font), _DRAWN_SIZE, layout_engine=ImageFont.Layout.BASIC)
    left, top, right, bottom = face.getbbox(text)
    before, above, after, below = random.uniform(*margin, 4) * (bottom - top)
    size = (int(before + right - left + after), int(above + bottom - top + below))
    mask, corners = Image.new("L", size), []
    for at, character in enumerate(text):
        layer = Image.new("L", size)
        origin = (before - left + face.getlength(text[:at]), above - top)
        ImageDraw.Draw(layer).text(origin, character, 255, face)
        x0, y0, x1, y1 = layer.getbbox()
        corners.append([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
        mask.paste(255, mask=layer)
    ink, ground = np.array(_COLOURS[random.integers(len(_COLOURS))]) + random.normal(0, 8, (2, 3))
    wear = 0.88 + 0.12 * _smooth(random, size, (12, 3))
    cover = (np.asarray(mask) / 255 * wear)[..., None]
    grain = 6 * _smooth(random, size, (size[0] // 12, size[1] // 12))[..., None]
    pixels = (ground + grain) * (1 - cover) + ink * cover
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), np.array(corners, float)


def _homography(source, target):
    rows = []
    for (x, y), (u, v) in zip(source, target, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.solve(rows, np.ravel(target)), 1).reshape(3, 3)


def _at_an_angle(random, sign, corners, height):
    """The sign with its text about so high, clear beyond its edges, and its characters' boxes."""
    scale = _FINER * height / np.ptp(corners[..., 1])
    flat = np.array([(0, 0), (sign.width, 0), sign.size, (0, sign.height)], float)
    turn = np.radians(random.uniform(-2.5, 2.5))
    rotation = [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    seen = flat * scale * (random.uniform(0.85, 1.1), 1) @ rotation
    seen += random.uniform(-0.08, 0.08, (4, 2)) * sign.height * scale
    seen -= seen.min(axis=0)
    width, tall = (int(each) + 1 for each in seen.max(axis=0) / _FINER)
    warped = sign.convert("RGBA").transform(
        (width * _FINER, tall * _FINER),
        Image.Transform.PERSPECTIVE,
        _homography(seen, flat).ravel()[:8],
        Image.Resampling.BICUBIC,
    )
    points = np.insert(corners, 2, 1, axis=-1) @ _homography(flat, seen).T
    points = points[..., :2] / points[..., 2:] / _FINER
    return warped.reduce(_FINER), np.hstack([points.min(axis=1), points.max(axis=1)])


def _exposed(random, image, blur):
    """Through a lens, under uneven light with a patch of glare, on a noisy sensor, as JPEG."""
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(blur)), np.float32)
    pixels = pixels * (0.9 + 0.22 * _smooth(random, image.size, (3, 2)))[..., None]
    down, across = np.indices(pixels.shape[:2])
    x, y = random.random(2) * image.size
    reach = random.uniform(0.3, 0.9) * image.height
    glare = random.uniform(0, 0.4) * np.exp(-((across - x) ** 2 + (down - y) ** 2) / reach**2)
    pixels = pixels + (255 - pixels) * glare[..., None]
    pixels += random.normal(0, random.uniform(2, 9), pixels.shape)
    file = io.BytesIO()
    taken = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    taken.save(file, "JPEG", quality=int(random.integers(45, 90)))
    return file.getvalue()


def _label(text, boxes):
    boxes = boxes.round().astype(int)
    sized = np.hstack([boxes[:, :2], np.maximum(boxes[:, 2:] - boxes[:, :2], 1)])
    return {"text": text, "char_boxes_xywh": sized.tolist()}


def _bounds(boxes):
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def close_up(random, font, text):
    """One string, cropped by hand: 18 to 48 pixels high, with an uneven margin."""
    height = random.uniform(18, 48)
    sign, boxes = _at_an_angle(random, *_sign(random, font, text, (0.9, 1)), height)
    margins = random.uniform(0.08, 0.35, 4) * height * (-1, -1, 1, 1)
    window = (_bounds(boxes) + margins).round().astype(int)
    image = sign.convert("RGB").crop(tuple(window))
    content = _exposed(random, image, height * random.uniform(0.01, 0.04))
    return Photograph(content, _label(text, boxes - np.tile(window[:2], 2)))


def _clutter(random, size):
    """A mottled wall with panels, discs and cables."""
    wall = np.dstack([_smooth(random, size, (5, 4)) for _ in range(3)]) * 35
    wall += random.uniform(70, 190) + 12 * _smooth(random, size, (70, 50))[..., None]
    image = Image.fromarray(wall.clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for _ in range(14):
        corner = random.random(2) * size
        span = [*corner, *(corner + random.uniform(15, 220, 2))]
        colour = tuple(random.integers(20, 235, 3).tolist())
        (draw.rectangle, draw.ellipse)[random.integers(2)](span, colour)
        draw.line((random.random((2, 2)) * size).ravel().tolist(), colour, random.integers(1, 5))
    return image


def scene(random, font, texts, size=(640, 480)):
    """A cluttered wall with each text on a sign of its own, from top to bottom."""
    image, words = _clutter(random, size), []
    for band, text in enumerate(texts):
        room = np.array([size[0], size[1] // len(texts)])
        height = random.uniform(20, min(56, room[1] / 3.2, 0.75 * room[0] / len(text)))
        sign, boxes = _at_an_angle(random, *_sign(random, font, text, (0.3, 0.7)), height)
        place = (random.random(2) * np.maximum(room - sign.size, 0)).astype(int)
        place[1] += band * room[1]
        image.paste(sign, tuple(place), sign)
        boxes = boxes + np.tile(place, 2)
        words.append(_label(text, boxes) | {"box_ltrb": _bounds(boxes).round().tolist()})
    return Photograph(_exposed(random, image, random.uniform(0.4, 1.1)), {"words": words})


def close_ups(font, make_text, count, seed):
    random = np.random.default_rng(seed)
    return [close_up(random, font, make_text(random)) for _ in range(count)]


def scenes(font, make_text, count, seed, signs=3):
    random = np.random.default_rng(seed)
    return [scene(random, font, [make_text(random) for _ in range(signs)]) for _ in range(count)]


def labelled_zip(photographs):
    """As `POST /v1/files` takes labelled images. It is undated, so its bytes repeat."""
    file, rows = io.BytesIO(), []
    with zipfile.ZipFile(file, "w") as archive:
        for number, (content, label) in enumerate(photographs):
            archive.writestr(zipfile.ZipInfo(f"{number}.jpg"), content)
            rows.append(json.dumps({"file": f"{number}.jpg"} | label))
        archive.writestr(zipfile.ZipInfo("labels.jsonl"), "\n".join(rows))
    return file.getvalue()
