"""Rows of different callers that share a pass."""

import asyncio

import pytest

from app.online.answers import answer_together
from app.serving.passes import SharedPasses
from app.storage.encoding import to_json
from tests.support.live import Stream, offers


def together(stream, rows):
    async def join():
        passes = SharedPasses(answer_together)
        return await asyncio.gather(*(passes.join((stream, frozenset(row)), row) for row in rows))

    return asyncio.run(join())


@pytest.mark.parametrize(
    ("algorithm", "target"),
    [("logistic_regression", "y"), ("linear_regression", "price"), ("naive_bayes", "route")],
)
def test_each_gets_the_answer_that_it_would_get_alone(algorithm, target):
    stream, rows = Stream(algorithm, target), offers(30, seed=1)
    stream.learn(offers(200))
    for row in rows[:10]:
        del row["weight"]
    assert to_json(together(stream, rows)) == to_json([stream.predict([row]) for row in rows])


@pytest.mark.parametrize("odd", [{"price": "cheap"}, {"note": {"unknown": 1}}])
def test_nobody_hears_of_anothers_refusal_or_note(odd):
    stream, rows = Stream(), offers(3, seed=1)
    stream.learn(offers(200))
    assert together(stream, [rows[0] | odd, *rows[1:]]) == [None] * 3
