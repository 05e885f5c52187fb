"""In process, where a warning from matplotlib is an error."""

from xml.etree import ElementTree

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.gallery.dimensions import MOST_POINTS, sampled
from app.plots.axis import Axis, whole_bins
from app.plots.bars import histogram
from app.plots.chart import Chart, render
from app.plots.points import density, points

numbers = st.lists(st.floats(allow_infinity=False) | st.just(np.nan), min_size=1, max_size=30)


@settings(max_examples=6)
@given(numbers)
def test_any_numbers_can_be_drawn(numbers):
    values = np.array(numbers)

    def draw():
        chart, axis = Chart("Any", (8, 9)), Axis.of("x", values)
        remote = histogram(chart, Axis("x"), "Rows", values, (3, 1, 1))
        assert chart.axes.patches[0].get_data().values.sum() + remote == (values == values).sum()
        points(chart.panel(axis, axis, (3, 1, 2)), values, values)
        density(chart.panel(axis, axis, (3, 1, 3)), values, values)
        return chart

    assert render(draw, "png").startswith(b"\x89PNG")


@settings(max_examples=4)
@given(st.text(min_size=1, max_size=200))
def test_any_text_makes_a_well_formed_svg(text):
    def draw():
        chart = Chart(text).note(text).panel(Axis.of_levels(text, [text, "猫 ไทย $^$"]), Axis(text))
        points(chart, np.zeros(1), np.zeros(1), names=[text])
        return chart

    assert "猫 ไทย $^$" in ElementTree.fromstring(render(draw, "svg")).itertext()
    assert render(draw, "png").startswith(b"\x89PNG")


def test_dates_reach_past_the_year_9999():
    axis = Axis("until", "date", limits=(0, 2.7e11))
    assert b">6970<" in render(lambda: Chart("Dates").panel(axis, Axis()), "svg")


def test_hours_fall_evenly_into_bins():
    hours = np.arange(24) * 3600.0
    counts, _ = np.histogram(hours, whole_bins(hours, (0, hours[-1]), 60))
    assert counts.tolist() == [1] * 24


def test_a_sample_keeps_a_rare_class_and_can_stand_for_all_rows():
    classes = np.zeros(1_000_000)
    classes[::100_000] = 1
    rows, chances = sampled(len(classes), classes)
    assert classes[rows].sum() == 10
    assert len(rows) < 1.1 * MOST_POINTS
    assert abs((1 / chances).sum() / len(classes) - 1) < 0.05
