"""Made-up house sales. Price bends with age, so a diagnosis of the default model has advice."""

from random import Random

_ROWS = 600
_DISTRICT_PREMIUMS = {"harbour": 60_000, "old town": 35_000, "hillside": 0, "riverside": 15_000}
_LEAST_WANTED_AGE = 55


def _sale(random: Random) -> str:
    area = round(random.triangular(500, 3200, 1300))
    bedrooms = max(1, round(random.gauss(area / 550, 0.6)))
    age = round(random.triangular(0, 120, 20))
    district = random.choice(list(_DISTRICT_PREMIUMS))
    garden = random.random() < area / 3000
    price = 30_000 + 120 * area + 4000 * bedrooms + _DISTRICT_PREMIUMS[district] + 12_000 * garden
    price += 30 * (age - _LEAST_WANTED_AGE) ** 2 + round(random.gauss(0, 12_000))
    return f"{area},{bedrooms},{age},{district},{'yes' if garden else 'no'},{round(price, -2)}\n"


def sample_csv() -> str:
    random = Random(0)
    return "area,bedrooms,age,district,garden,price\n" + "".join(
        _sale(random) for _ in range(_ROWS)
    )
