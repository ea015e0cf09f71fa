import uuid

import pytest

from storage.s3_server import s3_server
from transgnn.storage.cache import Cache
from transgnn.storage.folder import Folder


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as url:
        yield url


@pytest.fixture
def remote(bucket, tmp_path):
    return Folder(f"{bucket}/{uuid.uuid4().hex}", Cache(str(tmp_path / "cache")))


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("remote")
    return Folder(str(tmp_path / "folder"))
