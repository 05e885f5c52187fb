"""Text readers beside Tesseract. Each contender is timed from image files to their words.

Readers are trained once, through the API, from fonts alone. Tesseract gets whichever of its
settings does best on the images that are scored, or on the first of them, and may get spaces wrong.
"""

import json
import string
import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from app import offline
from app.ocr.scores import comparable
from benchmarks import photographs, servers, tesseract
from benchmarks.fonts import DOT_MATRIX_ALPHABET, SEVEN_SEGMENT, dot_matrix
from benchmarks.goals import OURS, Verdict, faster
from benchmarks.harness import SHARED_DATA, Case, Contender, is_trial
from benchmarks.photographs import Photograph
from tests.support.images import upload_file
from tests.support.service import ok

LONG = True
GENERAL_SECONDS = 300
ONE_FONT_SECONDS = 40
TRIAL_SECONDS, TRIAL_IMAGES = 4, 3
STRINGS = 200
STRINGS_TO_CHOOSE_BY = 40  # every setting on all of them would take Tesseract many minutes
SEED = 7_000  # readers are developed against seeds under 1,000

HTTP = "fitserve over HTTP"
ONE_PASS, THOROUGH = "Tesseract, one pass", "Tesseract at its most accurate"
LOOSELY = ("case", "punctuation", "spaces")


class Exam(NamedTuple):
    bundle: bytes
    photographs: list[Photograph]
    alphabet: str
    ignored: tuple[str, ...]
    to_choose_by: int | None = None

    @property
    def crop(self):
        return "text" in self.photographs[0].label


def trained(seconds, font=None, **request):
    with servers.fitserve() as service:
        api, start = service.api, time.monotonic()
        request["fonts"] = [upload_file(api, font)["id"]] if font else []
        request |= {"model": "reader", "seconds": TRIAL_SECONDS if is_trial() else seconds}
        job = ok(api.post("/v1/jobs/ocr", json=request))
        while not job["finished_at"]:
            job = ok(api.get(f"/v1/jobs/{job['id']}?wait=60"))
        assert job["status"] == "succeeded", job["error"]
        print(f"Training took {time.monotonic() - start:.0f} s", file=sys.stderr)
        return api.get("/v1/models/reader/export").content


@cache
def general_reader():
    return trained(GENERAL_SECONDS)


def one_font(load_font, alphabet, make_text):
    font, count = load_font(), TRIAL_IMAGES if is_trial() else STRINGS
    bundle = trained(ONE_FONT_SECONDS, font, alphabet=alphabet)
    strings = photographs.close_ups(font, make_text, count, SEED)
    return Exam(bundle, strings, alphabet, (), STRINGS_TO_CHOOSE_BY)


def real(labels_file):
    folder = SHARED_DATA / "ocr"
    rows = [json.loads(line) for line in (folder / labels_file).read_text().splitlines()]
    rows = rows[:TRIAL_IMAGES] if is_trial() else rows
    taken = [Photograph((folder / row.pop("file")).read_bytes(), row) for row in rows]
    exam = Exam(general_reader(), taken, string.ascii_letters + string.digits, LOOSELY)
    show_evaluation(exam)
    return exam


def show_evaluation(exam):
    with served(exam) as (_, api):
        labelled = [upload_file(api, photographs.labelled_zip(exam.photographs))["id"]]
        result = api.result("ocr_evaluate", model="reader", labelled=labelled, ignore=LOOSELY)
    print(f"ocr_evaluate: {result['metrics']} {result['stages']}", file=sys.stderr)


@contextmanager
def served(exam):
    with servers.fitserve() as service:
        ok(service.api.post("/v1/models/reader/import", content=exam.bundle))
        yield exam, service.api


@contextmanager
def in_process(exam):
    yield exam, partial(offline.load(exam.bundle).read, crop=exam.crop)


@contextmanager
def over_http(exam):
    path = f"/v1/models/reader/read?crop={exam.crop}"
    with served(exam) as (_, api):
        yield exam, lambda content: ok(api.post(path, content=content))


@contextmanager
def tuned_tesseract(thorough, exam):
    """Speed is judged against the quick settings alone, and accuracy against any."""
    engine, exam = tesseract.Tesseract(), exam._replace(ignored=(*exam.ignored, "spaces"))
    modes = tesseract.LINE_MODES if exam.crop else tesseract.PAGE_MODES
    modes += (tesseract.BLOCK_MODE,) if thorough else ()
    polarities = (False, True) if thorough else (False,)
    readers = [
        partial(engine.read, settings=tesseract.Settings(*settings))
        for settings in product(modes, ("", exam.alphabet), polarities)
    ]
    tried = exam._replace(photographs=exam.photographs[: exam.to_choose_by])
    best = max(readers, key=lambda read: share_right(read_all((tried, read)), (tried, read)))
    print(best.keywords["settings"], file=sys.stderr)
    yield exam, best


def read_all(sitting):
    exam, read = sitting
    return [read(content) for content, _ in exam.photographs]


def share_right(answers, sitting):
    """Of the cropped strings, or of the scenes' words, wherever they were placed."""
    exam, right, total = sitting[0], 0, 0

    def texts(words):
        return Counter(comparable(word["text"], exam.ignored) for word in words)

    for answer, (_, label) in zip(answers, exam.photographs, strict=True):
        true, read = ([each] if exam.crop else each["words"] for each in (label, answer))
        right += (texts(true) & texts(read)).total()
        total += len(true)
    return right / total


def at_least(share):
    def judge(found, quality):
        return Verdict(f"{quality} at least {share:g}", found[OURS].quality >= share)

    return judge


def errors_within(times):
    def judge(found, quality):
        theirs = [found[who].quality for who in (ONE_PASS, THOROUGH) if who in found]
        if not theirs:
            return Verdict("Tesseract did not run", False)
        ours, fewest = 1 - found[OURS].quality, 1 - max(theirs)
        text = f"errors within {times:g}x of Tesseract's: {ours:.1%} against {fewest:.1%}"
        return Verdict(text, ours <= times * fewest)

    return judge


def case(name, make_exam, *goals):
    starts = {
        OURS: in_process,
        HTTP: over_http,
        ONE_PASS: partial(tuned_tesseract, False),
        THOROUGH: partial(tuned_tesseract, True),
    }
    contenders = {
        who: Contender(read_all, share_right, start=start, runs=3) for who, start in starts.items()
    }
    # Accuracy has goals of its own, so this name keeps it out of the comparison of speed.
    speed = (faster(2, ONE_PASS), faster(2, ONE_PASS, HTTP))
    return Case(name, make_exam, "share read", contenders, (*goals, *speed))


CASES = [
    case(
        f"seven-segment, {STRINGS} strings",
        partial(one_font, SEVEN_SEGMENT.read_bytes, "0123456789.", photographs.meter_reading),
        at_least(0.95),
        errors_within(0.5),
    ),
    case(
        f"dot-matrix, {STRINGS} strings",
        partial(one_font, dot_matrix, DOT_MATRIX_ALPHABET, photographs.date_or_lot_code),
        at_least(0.95),
        errors_within(0.5),
    ),
    case("198 real words", partial(real, "words.jsonl"), at_least(0.55), errors_within(1)),
    case("6 real scenes, 26 words", partial(real, "scenes.jsonl"), errors_within(1)),
]
