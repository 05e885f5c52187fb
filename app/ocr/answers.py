"""What a reader makes of an image, with or without a server."""

from typing import Any

from app.arrays import Array
from app.ml.ocr.layout import Reading
from app.ml.ocr.reader import Reader


def read(reader: Reader, image: Array, crop: bool) -> Reading:
    return reader.read_line(image) if crop else reader.read(image)


def answer(image: Array, reading: Reading) -> dict[str, Any]:
    """The fields of a `read` answer."""
    height, width = image.shape
    words = [
        {"text": word.text, "box": word.box, "confidence": word.confidence, "line": word.line}
        for word in reading.words
    ]
    return {"text": reading.text, "words": words, "width": width, "height": height}
