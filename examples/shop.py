"""Write clicks.csv and products.csv, the made-up shop that the manual's examples use, into the current folder."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

PRODUCTS = {
    "coffee": ["Espresso beans", "Filter beans", "Decaf beans", "Paper filters", "Hand grinder", "Espresso cups"],
    "tea": ["Green tea", "Black tea", "Mint tea", "Tea strainer", "Glass teapot", "Tea cups"],
    "baking": ["Bread flour", "Rye flour", "Dried yeast", "Bread tin", "Dough scraper", "Bread knife"],
    "camping": ["Camping gas", "Trail snacks", "Head torch", "Camping stove", "Sleeping bag", "Camping tent"],
    "running": ["Energy gel", "Running socks", "Water bottle", "Running cap", "Running shorts", "Running shoes"],
}
PRICES = [4, 6, 9, 14, 25, 40]
DEMAND = [6, 5, 4, 3, 2, 1]
USERS = 300
VISITS = 900
START = datetime(2026, 3, 1)


def id_of(title: str) -> str:
    return title.lower().replace(" ", "-")


def write(name: str, header: list[str], rows: list[tuple]) -> None:
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


products = [
    (id_of(title), title, category, price)
    for category, titles in PRODUCTS.items()
    for title, price in zip(titles, PRICES, strict=True)
]
write("products.csv", ["item", "title", "category", "price"], products)

# Each user has a favourite category, and spends four visits in five there.
draw = random.Random(0)
categories = list(PRODUCTS)
clicks = []
for visit in range(VISITS):
    user = draw.randrange(USERS)
    favourite = categories[user % len(categories)]
    category = favourite if draw.random() < 0.8 else draw.choice(categories)
    for minute, title in enumerate(draw.choices(PRODUCTS[category], DEMAND, k=2)):
        clicks.append((f"u{user}", id_of(title), START + timedelta(hours=visit, minutes=minute)))
write("clicks.csv", ["user", "item", "time"], clicks)
