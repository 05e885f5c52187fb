"""The made-up tables that the examples in Swagger UI upload, train on and predict from."""

from typing import Any

_DISTRICTS = {"harbour": 60_000, "old town": 35_000, "hillside": 0}


def _house(number: int) -> dict[str, Any]:
    area = 700 + number * 373 % 1900
    bedrooms = 1 + (area + number * 211 % 700) // 800
    district = list(_DISTRICTS)[number % 3]
    haggling = number * 7919 % 21_000
    return {
        "area": area,
        "bedrooms": bedrooms,
        "district": district,
        "sold_quickly": area + haggling // 20 < 2100,
        "price": 50_000 + 120 * area + 4000 * bedrooms + _DISTRICTS[district] + haggling,
    }


HOUSES = [_house(number) for number in range(30)]
HOUSE = {"area": 1650, "bedrooms": 3, "district": "harbour", "sold_quickly": True}

_FILMS = range(1, 13)
ITEMS = [{"item": item, "action": item % 4, "romance": item % 3} for item in _FILMS]
# Odd-numbered users like action, and the others romance.
RATINGS = [
    {"user": user, "item": item, "rating": 1 + (item % 4 if user % 2 else 2 * (item % 3))}
    for user in range(1, 9)
    for item in _FILMS
    if (user * item + user) % 5 < 3
]
DATASETS = {"houses": HOUSES, "ratings": RATINGS, "items": ITEMS}
