"""What the model reads of a node, beyond its columns as they are."""

from typing import Literal

from transgnn.config.section import Auto, Section


class Features(Section):
    text: Literal["words", "hashed"] | Auto = "auto"
    """`words` gives each word of a text a feature, weighed by its rarity. `auto` is that, unless
    a table has a `text_width`."""
    structural: bool | Auto = "auto"
    """Whether structural features stand beside the columns. A graph without any always has them."""
    labels: bool | Auto = "auto"
    """Whether the layers read the training labels of other nodes."""
