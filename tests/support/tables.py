"""Small seeded tables with a known answer."""

import numpy as np
import pandas as pd


def houses(rows=200, seed=0):
    """Price is linear in area and district, and `sold` mostly follows area."""
    random = np.random.default_rng(seed)
    area = random.uniform(500, 3000, rows).round(1)
    district = random.choice(["harbour", "hillside", "old town"], rows)
    price = 50_000 + 120 * area + 40_000 * (district == "harbour") + random.normal(0, 5000, rows)
    sold = np.where(area + random.normal(0, 300, rows) < 1600, "yes", "no")
    age = random.integers(0, 80, rows)
    columns = {"area": area, "age": age, "district": district, "price": price.round(), "sold": sold}
    return pd.DataFrame(columns)


# Runs until it is stopped.
ENDLESS = {
    "name": "linear_regression",
    "solver": "gradient_descent",
    "learning_rate": 1e-9,
    "tolerance": 0,
    "max_iterations": 10**7,
}
