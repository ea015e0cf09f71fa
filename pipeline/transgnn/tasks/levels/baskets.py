"""Users' candidates at the start of a period as examples."""

import numpy as np

from transgnn.graph.examples import Examples
from transgnn.tasks.edges import at_most
from transgnn.tasks.levels.rows import Rows

VALIDATED_USERS = 512


class Baskets(Rows):
    unit, to_validate = "candidate", "Raise task.val_share."

    def validated(self, held_out: Examples) -> Examples:
        users = held_out.labels[:, 1]
        return held_out[np.isin(users, at_most(VALIDATED_USERS, np.unique(users)))]
