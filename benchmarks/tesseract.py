"""Tesseract through its C library, so that its start-up is no part of any timing."""

import ctypes
import ctypes.util
import io
import os
from typing import NamedTuple

from PIL import Image, ImageOps

from benchmarks.environments import NotInstalled

# Its page segmentation modes.
LINE_MODES = (8, 7)  # one word, one line
PAGE_MODES = (11, 3)  # sparse text, a laid-out page
BLOCK_MODE = 6  # slow on a photo, all of which it takes for text
_WORD_LEVEL = "5"
_NO_MESSAGES = 6  # from Leptonica, its image library


class Settings(NamedTuple):
    mode: int
    whitelist: str = ""
    both_polarities: bool = False  # read the negative too, and keep the surer answer


class Tesseract:
    def __init__(self):
        if not (name := ctypes.util.find_library("tesseract")):
            raise NotInstalled("Tesseract is not installed. Debian has it as tesseract-ocr.")
        # Its threads wait on each other for longer than they save.
        os.environ["OMP_THREAD_LIMIT"] = "1"
        self._library = ctypes.CDLL(name)
        self._library.setMsgSeverity(_NO_MESSAGES)
        self._library.TessBaseAPICreate.restype = ctypes.c_void_p
        self._library.TessBaseAPIGetTsvText.restype = ctypes.c_void_p
        self._handle = ctypes.c_void_p(self._library.TessBaseAPICreate())
        if self._call("Init3", None, b"eng"):
            raise NotInstalled("Tesseract has no English data.")
        self._call("SetVariable", b"debug_file", os.devnull.encode())

    def read(self, content, settings):
        """An image file's words, in the form of a `read` answer."""
        self._call("SetPageSegMode", settings.mode)
        self._call("SetVariable", b"tessedit_char_whitelist", settings.whitelist.encode())
        image = Image.open(io.BytesIO(content)).convert("L")
        images = [image, ImageOps.invert(image)] if settings.both_polarities else [image]
        words = max(map(self._words, images), key=_sureness)
        return {"text": " ".join(word["text"] for word in words), "words": words}

    def _words(self, image):
        self._call("SetImage", image.tobytes(), image.width, image.height, 1, image.width)
        text = ctypes.c_void_p(self._call("GetTsvText", 0))
        rows = [line.split("\t") for line in ctypes.string_at(text).decode().splitlines()]
        self._library.TessDeleteText(text)
        return [
            {"text": word.strip(), "box": list(map(int, box)), "confidence": float(confidence)}
            for level, _, _, _, _, _, *box, confidence, word in rows
            if level == _WORD_LEVEL and word.strip()
        ]

    def _call(self, function, *arguments):
        return getattr(self._library, f"TessBaseAPI{function}")(self._handle, *arguments)


def _sureness(words):
    return sum(word["confidence"] for word in words) / len(words) if words else -1
