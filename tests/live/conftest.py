import pytest

from live import grown


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """A default model's run, `predict` on the grown graph, and the rows by which it has grown."""
    return grown.trained(
        tmp_path_factory.mktemp("labelled"), "data.nodes={label: topic, split: part}"
    )
