"""Generate a shop's SQLite file to try the pipeline on, at any size.

Customers order at their own pace until they leave, and many complain shortly before that.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy import ndarray

from transgnn.monitor.progress import track

FILE = "shop.sqlite"
DAYS, FIRST_DAY = 540, np.datetime64("2023-01-01T00:00:00")
ROWS, BYTES = 30, 1100  # for each customer, roughly
AT_ONCE = 2**14
CONFIG = f"""\
output: run
data:
  database: {FILE}
"""
SCHEMA = """
CREATE TABLE products (id INTEGER PRIMARY KEY, category TEXT, price REAL);
CREATE TABLE customers (id INTEGER PRIMARY KEY, joined TEXT, region TEXT, age INTEGER);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, placed TEXT, channel TEXT
);
CREATE TABLE order_items (
    order_id INTEGER REFERENCES orders, line INTEGER, product_id INTEGER REFERENCES products,
    quantity INTEGER, PRIMARY KEY (order_id, line)
) WITHOUT ROWID;
CREATE TABLE tickets (
    id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, opened TEXT, topic TEXT
);
"""


def write_shop(path: Path, customers: int, seed: int) -> None:
    random, products = np.random.default_rng(seed), max(customers // 20, 10)
    with (
        closing(sqlite3.connect(path)) as shop,
        track("writing", customers, "customers") as advance,
    ):
        shop.executescript(f"PRAGMA journal_mode = OFF; {SCHEMA}")
        counts = dict.fromkeys(("products", "customers", "orders", "tickets"), 0)

        def insert(table: str, *columns: ndarray) -> ndarray:
            """Return the ids that the rows get."""
            ids = counts.get(table, 0) + 1 + np.arange(len(columns[0]))
            if table in counts:
                columns, counts[table] = (ids, *columns), counts[table] + len(ids)
            rows = zip(*(x.tolist() for x in columns), strict=True)
            shop.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
            return ids

        categories = random.choice(["books", "food", "garden", "toys"], products)
        insert("products", categories, random.lognormal(2.5, 0.7, products).round(2))
        for start in range(0, customers, AT_ONCE):
            count = min(AT_ONCE, customers - start)
            joined, regions = (
                random.uniform(0, 0.9 * DAYS, count),
                ["north", "south", "east", "west"],
            )
            left = joined + random.exponential(300, count)
            ages = random.integers(18, 80, count)
            ids = insert("customers", _dates(joined), random.choice(regions, count), ages)
            stay = np.minimum(left, DAYS) - joined
            who = np.arange(count).repeat(random.poisson(stay * random.gamma(3, 0.02, count)))
            placed = _dates(joined[who] + stay[who] * random.random(len(who)))
            orders = insert("orders", ids[who], placed, random.choice(["web", "app"], len(who)))
            order, line = (random.random((len(who), 3)) < [1, 0.6, 0.3]).nonzero()
            bought = 1 + (products * random.random(len(order)) ** 2).astype(int)
            insert(
                "order_items", orders[order], line + 1, bought, random.geometric(0.6, len(order))
            )
            is_angry = (left < DAYS) & (random.random(count) < 0.7)
            asking = np.arange(count).repeat(random.poisson(stay / 300))
            opened = joined[asking] + stay[asking] * random.random(len(asking))
            last = np.maximum(left - random.exponential(5, count), joined)[is_angry]
            topics = random.choice(
                ["question", "return", "complaint"], len(asking), p=[0.6, 0.3, 0.1]
            )
            topics = np.append(topics, ["complaint"] * len(last))
            insert(
                "tickets",
                np.append(ids[asking], ids[is_angry]),
                _dates(np.append(opened, last)),
                topics,
            )
            advance(count)
        shop.commit()


def _dates(days: ndarray) -> ndarray:
    return (FIRST_DAY + (days * 86_400).astype("m8[s]")).astype(str)
