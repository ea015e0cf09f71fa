"""Keep every row of the edge tables, with its time, features and labels: `graph/events.py`."""
