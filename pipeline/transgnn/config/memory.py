"""How much memory a run may use. It decides where arrays live, and never what is learned."""

from pydantic import ByteSize

from transgnn.config.section import Auto, Section


class Memory(Section):
    gpu: ByteSize | Auto = "auto"
    """The budget on each GPU, such as `8GiB`. By default what is free."""
    host: ByteSize | Auto = "auto"
    """The budget on each machine. By default what is free, within any container's limit."""
    shard: bool | Auto = "auto"
    """Whether each machine holds only its [part](cluster.md#storage) of the arrays. By default it
    does with an object store, and with features that no one machine can hold."""
