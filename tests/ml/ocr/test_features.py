import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from app.ml.ocr.features import BAND_PITCH, DIRECTIONS, STRIP_BANDS, Gradients, running_sums
from app.ml.ocr.strips import HEIGHT, level_track, strip_of

ROWS, COLUMNS = np.mgrid[:HEIGHT, :40]


def noise(*shape):
    return np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)


@pytest.mark.parametrize("degrees", range(0, 360, 25))
def test_a_gradient_is_the_sum_of_its_two_nearest_directions(degrees):
    slope = np.exp(1j * np.radians(degrees))
    sums = running_sums((slope.real * COLUMNS + slope.imag * ROWS).astype(np.float32))
    parts = (sums[21] - sums[20]).reshape(STRIP_BANDS, DIRECTIONS)[4] / (2 * BAND_PITCH)
    compass = np.exp(2j * np.pi * np.arange(DIRECTIONS) / DIRECTIONS)
    assert parts @ compass == pytest.approx(slope, abs=1e-4)
    assert set(np.flatnonzero(parts > 1e-4)) <= {degrees // 45, (degrees // 45 + 1) % DIRECTIONS}


def test_features_ignore_brightness_and_contrast():
    strip, edges = noise(HEIGHT, 40), np.array([[-3.0, 4.5, 9.25, 50.0]])
    dimmer = Gradients(strip / 2 + 60).cells(edges)
    assert dimmer == pytest.approx(Gradients(strip).cells(edges), abs=0.01)


def test_the_edge_of_an_image_is_no_stroke():
    plain = np.full((10, 20), 200, np.float32)
    strip = strip_of(plain, level_track(-10, 30, 5, 1.0, slope=0.1))
    assert np.isnan(strip).any()
    assert running_sums(strip).max() < 0.01


def test_a_strip_interpolates_as_scipy_does():
    image, track = noise(80, 90), level_track(20, 70, 40, 0.8, slope=0.2)
    rows = np.arange(HEIGHT)[:, None] - HEIGHT // 2
    places = [track[:, axis] + rows * track[:, axis + 2] for axis in (1, 0)]
    assert strip_of(image, track) == pytest.approx(
        map_coordinates(image, places, order=1), abs=0.01
    )
