"""Where the work runs."""

from transgnn.config.section import Section


class Cluster(Section):
    address: str = "auto"
    """`none` (this process), `local` (an embedded Ray), a cluster's address, or `auto`."""
