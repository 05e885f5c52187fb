"""Offer each customer the shipping price with the best expected revenue, and learn from the reply.

Run it against a service: `python examples/shipping_price.py http://localhost:8000`.
"""

import math
import random
import sys
import uuid
from collections.abc import Iterator

import httpx

PRICES = [4, 6, 8, 10, 12, 14, 16, 18, 20]
# The simulated audience: the price at which half of each route's customers accept.
BEFORE = {"AMS-BER": 7, "AMS-MAD": 12, "AMS-OSL": 18}
AFTER = {"AMS-BER": 18, "AMS-MAD": 12, "AMS-OSL": 7}
DAYS, DAY_OF_CHANGE, CUSTOMERS_A_DAY = 32, 10, 40


def revenue_by_day(service: httpx.Client) -> Iterator[float]:
    """Revenue per customer. The audience's taste changes on the way."""
    audience, name = random.Random(0), f"shipping-{uuid.uuid4().hex[:8]}"

    def post(path: str, **body: object) -> dict:
        return service.post(f"/v1/models{path}", json=body).raise_for_status().json()

    post(
        "",
        name=name,
        target="accepted",
        algorithm={"name": "logistic_regression"},
        crosses=[["route", "price"]],
    )
    for day in range(DAYS):
        limits, revenue = BEFORE if day < DAY_OF_CHANGE else AFTER, 0
        for _ in range(CUSTOMERS_A_DAY):
            route = audience.choice(list(limits))
            offer = post(
                f"/{name}/rank",
                context={"route": route},
                candidates=[{"price": price} for price in PRICES],
                value="price",
                count=1,
                explore=0.2,
                seed=audience.getrandbits(32),
            )
            price = PRICES[offer["items"][0]["index"]]
            accepted = audience.random() < 1 / (1 + math.exp(price - limits[route]))
            revenue += price * accepted
            post(f"/{name}/learn", rows=[{"route": route, "price": price, "accepted": accepted}])
        yield revenue / CUSTOMERS_A_DAY


if __name__ == "__main__":
    with httpx.Client(base_url=sys.argv[1], timeout=60) as client:
        for number, earned in enumerate(revenue_by_day(client), 1):
            print(f"day {number:2}: {earned:5.2f} per customer")
