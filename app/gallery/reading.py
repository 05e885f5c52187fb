"""What each stage of a text reader made of an image."""

from app.arrays import Array
from app.errors import counted
from app.files.images import shrunk
from app.ml.ocr.layout import Reading
from app.plots.chart import Chart
from app.plots.pictures import caption, outlines, picture, tint
from app.plots.style import BLUE, VERMILION

_SHOWN_PIXELS = 1200
_WIDTH_INCHES, _HEADING_INCHES = 11, 0.55
_LEAST_PANEL_INCHES, _MOST_PANEL_INCHES = 0.5, 5.5
_MOST_CAPTIONS = 200


def stages(image: Array, reading: Reading) -> Chart:
    """A cropped line has no detection to show."""
    (height, width), words = image.shape, reading.words
    across, shown = 1 if reading.heat is None else 2, shrunk(image, _SHOWN_PIXELS, _SHOWN_PIXELS)
    inches = _WIDTH_INCHES / 2 * height / width
    inches = min(max(inches, _LEAST_PANEL_INCHES), _MOST_PANEL_INCHES) + _HEADING_INCHES
    size = (_WIDTH_INCHES / 2 * across, 2 * inches + _HEADING_INCHES)
    chart = Chart(f"The stages of reading: {counted(len(words), 'word')}", size)
    places = iter(range(1, 2 * across + 1))

    def panel(title: str) -> None:
        picture(chart, shown, (width, height), title, (2, across, next(places)))

    if reading.heat is not None:
        panel("Detection: where the sliding windows see text")
        tint(chart, reading.heat, VERMILION)
        panel("Detection: hits expanded and merged")
        outlines(chart, reading.regions, VERMILION, 1.5)
    panel("Segmentation: the cuts that were chosen")
    outlines(chart, [box for word in words for box in word.characters], BLUE, 0.8)
    panel("Recognition: words and confidences")
    outlines(chart, [word.box for word in words], BLUE, 1.5)
    for word in words[:_MOST_CAPTIONS]:
        caption(chart, word.box, f"{word.text} ({word.confidence:.0%})")
    return chart
