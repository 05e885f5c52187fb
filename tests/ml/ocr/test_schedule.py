import pytest

from app.ml.ocr.schedule import Schedule


def follow(seconds, rounds, duration):
    """The schedule, its rates and the time that it took, given how long each round is."""
    now = [0.0]
    schedule, rates = Schedule(seconds, rounds, lambda: now[0]), []
    for rate in schedule.rates():
        now[0] += duration(len(rates))
        rates.append(rate)
    return schedule, rates, now[0]


@pytest.mark.parametrize("pace", [0.03, 0.2, 0.5])
def test_the_budget_is_used_and_the_rounds_repeat_its_rates_at_any_pace(pace):
    schedule, rates, taken = follow(60, None, lambda done: pace if done else 9.0)
    assert 52 < taken <= 60
    assert not schedule.cut_short
    assert rates[-1] < max(rates) / 20
    assert follow(1, schedule.done, lambda done: 7.0)[1] == rates


def test_a_machine_that_slows_is_stopped_in_time():
    schedule, _, taken = follow(60, None, lambda done: 0.1 if done < 350 else 0.3)
    assert schedule.cut_short
    assert taken <= 60


def test_the_shortest_budget_still_teaches_something():
    schedule, rates, _ = follow(1, None, lambda done: 1.0)
    assert len(rates) == 20
    assert not schedule.cut_short
