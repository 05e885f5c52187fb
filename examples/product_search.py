"""Show the three products likeliest to be clicked for a search, and learn from clicks that follow.

Run it against a service: `python examples/product_search.py http://localhost:8000`.
"""

import random
import sys
import uuid
from collections.abc import Iterator

import httpx

PRODUCTS = [
    {"kind": kind, "brand": brand}
    for kind in ("phone", "laptop", "camera", "speaker")
    for brand in ("acme", "borealis", "cirrus")
]
# The simulated audience: what each search is for, and the brand that is in fashion.
WANTED = {"mobile": "phone", "notebook": "laptop", "photo gear": "camera", "music": "speaker"}
BEFORE, AFTER = "acme", "cirrus"
DAYS, DAY_OF_CHANGE, SEARCHES_A_DAY = 16, 8, 30


def click_rate_by_day(service: httpx.Client) -> Iterator[float]:
    """The share of searches whose first result is clicked. The fashion changes on the way."""
    audience, name = random.Random(0), f"search-{uuid.uuid4().hex[:8]}"

    def post(path: str, **body: object) -> dict:
        return service.post(f"/v1/models{path}", json=body).raise_for_status().json()

    post(
        "",
        name=name,
        target="clicked",
        algorithm={"name": "logistic_regression"},
        crosses=[["query", "kind"]],
    )
    for day in range(DAYS):
        fashion, first_clicked, labels = BEFORE if day < DAY_OF_CHANGE else AFTER, 0, []
        for search in range(SEARCHES_A_DAY):
            query = audience.choice(list(WANTED))
            ids = [f"{day}-{search}-{index}" for index in range(len(PRODUCTS))]
            results = post(
                f"/{name}/rank",
                context={"query": query},
                candidates=PRODUCTS,
                ids=ids,
                count=3,
                explore=0.1,
                seed=audience.getrandbits(32),
            )
            for place, item in enumerate(results["items"]):
                product = PRODUCTS[item["index"]]
                appeal = 0.8 if product["brand"] == fashion else 0.2
                clicked = product["kind"] == WANTED[query] and audience.random() < appeal
                first_clicked += clicked and place == 0
                labels.append({"id": ids[item["index"]], "value": clicked})
        # The click log arrives overnight.
        post(f"/{name}/feedback", labels=labels)
        yield first_clicked / SEARCHES_A_DAY


if __name__ == "__main__":
    with httpx.Client(base_url=sys.argv[1], timeout=60) as client:
        for number, rate in enumerate(click_rate_by_day(client), 1):
            print(f"day {number:2}: {rate:4.0%} click the first result")
