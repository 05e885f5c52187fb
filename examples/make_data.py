"""Writes the made-up tables of the tutorial and the recipes into the current folder."""

import csv
import random
from pathlib import Path

draw = random.Random(0)

SPAM_WORDS = [
    "win",
    "free",
    "prize",
    "cash",
    "claim",
    "urgent",
    "offer",
    "winner",
    "click",
    "bonus",
]
WORK_WORDS = [
    "meeting",
    "lunch",
    "report",
    "tomorrow",
    "agenda",
    "project",
    "review",
    "notes",
    "call",
    "draft",
]
COMMON_WORDS = ["please", "your", "the", "today", "now", "for", "you", "with", "this", "our"]
FILMS = {
    "space": ["Orbit", "Red Dust", "Far Signal", "Ion Storm", "Last Moon", "Void"],
    "romance": ["Two Letters", "June Rain", "Slow Waltz", "The Florist", "Old Flame", "Vows"],
    "crime": ["Cold Case", "The Fence", "Alibi", "Night Shift", "Loose Ends", "Bail"],
}


def car():
    """Value falls ever more slowly with age, which a straight line cannot follow."""
    age, power = draw.randint(0, 18), draw.randrange(50, 200, 5)
    fuel = draw.choice(["petrol", "diesel", "electric"])
    new = 9000 + 150 * power + 5000 * (fuel == "electric")
    price = round(new * 0.86**age + draw.gauss(1500, 400))
    return {"age": age, "power": power, "fuel": fuel, "price": price}


def message():
    spam = draw.random() < 0.3
    words = (SPAM_WORDS if spam else WORK_WORDS) * 4 + COMMON_WORDS * 4 + SPAM_WORDS + WORK_WORDS
    return {"text": " ".join(draw.choices(words, k=12)), "label": "spam" if spam else "ham"}


def customer():
    visits, basket = draw.choice([(6, 25), (40, 30), (12, 140)])
    return {"visits": round(draw.gauss(visits, 2)), "basket": round(draw.gauss(basket, 6), 2)}


def reading():
    requests = draw.gauss(500, 120)
    return {"requests": round(requests), "cpu": round(requests / 10 + draw.gauss(0, 3), 1)}


def ratings(user):
    liked = list(FILMS)[user % len(FILMS)]
    for genre, films in FILMS.items():
        for film in draw.sample(films, 4 if genre == liked else 2):
            stars = draw.randint(4, 5) if genre == liked else draw.randint(1, 3)
            yield {"user": user, "film": film, "stars": stars}


def write(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


write("cars.csv", [car() for _ in range(400)])
write("new-cars.csv", [car() for _ in range(100)])
write("messages.csv", [message() for _ in range(600)])
write("customers.csv", [customer() for _ in range(300)])
write("readings.csv", [reading() for _ in range(1000)])
write("ratings.csv", [row for user in range(90) for row in ratings(user)])
Path("houses.csv").write_bytes(Path(__file__).with_name("houses.csv").read_bytes())
