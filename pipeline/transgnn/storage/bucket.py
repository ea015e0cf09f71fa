"""Files in an object store such as S3, through fsspec. An upload appears whole or not at all."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from transgnn.errors import InputError
from transgnn.storage.cache import Cache

FETCH_ATTEMPTS = 5
SECONDS_BEFORE_RETRY = 0.2  # doubled each time
VERSION_FIELDS = ("size", "ETag", "etag", "generation", "LastModified", "mtime", "created")


@contextmanager
def reaching(url: str) -> Iterator[tuple[Any, str]]:
    """Yield the file system of `url` and its path there. Every failure becomes an OSError."""
    import fsspec

    protocol = url.partition("://")[0]
    try:
        # Other machines write here too, so no listing may be remembered.
        files, path = fsspec.core.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        cure = "Install transgnn-pipeline[s3]" if protocol == "s3" else str(error).rstrip(".")
        raise InputError(f"{url} needs a package that is not installed.\n{cure}.") from None
    except ValueError:
        raise InputError(
            f"{url}: {protocol}:// is no known kind of storage.\nGive a path, or an s3:// URL."
        ) from None
    try:
        yield files, path
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "No such file or bucket", url) from None
    except Exception as error:  # clients have their own kinds, as for missing credentials
        raise OSError(f"{url}: {error}") from error


@dataclass(frozen=True)
class Bucket:
    """The operations of a `Folder`, on URLs. Files are read and written through the cache."""

    cache: Cache

    def exists(self, url: str) -> bool:
        return bool(sizes(url))

    def is_file(self, url: str) -> bool:
        return "" in sizes(url)

    def names(self, url: str) -> list[str]:
        return list({name.split("/")[1] for name in sizes(url) if name})

    def size(self, url: str) -> int:
        if not (found := sizes(url)):
            raise FileNotFoundError(errno.ENOENT, "No such file", url)
        return sum(size for name, size in found.items() if "/." not in name)

    def stamps(self, url: str) -> dict[str, str]:
        return {
            name[1:]: found.get("ETag") or _version_in(found)  # a move keeps the tag alone
            for name, found in _listing(url).items()
            if name
        }

    def read(self, url: str, start: int = 0, stop: int | None = None) -> bytes:
        if start == stop:  # which a server would read as no range at all
            return b""
        with reaching(url) as (files, path):
            return files.cat_file(path, start=start if stop else start or None, end=stop)

    def local(self, url: str) -> Path:
        for attempt in range(FETCH_ATTEMPTS):
            found, size = version(url)
            try:
                return self.cache.get(url, found, size, partial(_fetch, url, found, attempt))
            except FileNotFoundError:
                raise
            except OSError as error:
                failure = error
            time.sleep(SECONDS_BEFORE_RETRY * 2**attempt)
        raise failure

    @contextmanager
    def writing(self, url: str, size: int | None, keep: bool = True) -> Iterator[Path]:
        with self.cache.draft(url, size or 0) as draft:
            yield draft
            with reaching(url) as (files, path):
                files.put_file(str(draft), path)
            if keep:
                self.cache.keep(url, version(url)[0], draft)

    def remove(self, url: str) -> None:
        # File by file, since `rm` would read brackets in a name as a pattern.
        for name in sizes(url):
            with reaching(url + name) as (files, path):
                files.rm_file(path)
            self.cache.forget(url + name)

    def move(self, url: str, to: str) -> None:
        """Copy, then remove: an interrupted move leaves files in both places, never in none."""
        for name in sizes(url):
            with reaching(to + name) as (_, target), reaching(url + name) as (files, path):
                files.cp_file(path, target)
        self.remove(url)


def sizes(url: str) -> dict[str, int]:
    """Return the size of every file at or below `url`, by what follows `url` in its name."""
    return {name: found["size"] for name, found in _listing(url).items()}


def _listing(url: str) -> dict[str, dict[str, Any]]:
    with reaching(url) as (files, path), suppress(FileNotFoundError):
        # Folders are left out, as some servers keep one after its last file has gone.
        return {
            name.removeprefix(path): found
            for name, found in files.find(path, detail=True).items()
            if found["type"] == "file" and not name.endswith("/")
        }
    return {}


def _fetch(url: str, wanted: str, attempt: int, draft: Path) -> None:
    # s3fs fetches a large file in parts at once, but resumes a dropped download only in one stream.
    options = {"max_concurrency": 1} if attempt and url.startswith("s3") else {}
    with reaching(url) as (files, path):
        files.get_file(path, str(draft), **options)
    if version(url) != (wanted, draft.stat().st_size):
        raise OSError(f"{url} keeps changing while it is read")


def version(url: str) -> tuple[str, int]:
    """Return a text that changes whenever the file does, and the file's size."""
    with reaching(url) as (files, path):
        found = files.info(path)
    return _version_in(found), found["size"]


def _version_in(found: dict[str, Any]) -> str:
    return repr([found.get(field) for field in VERSION_FIELDS])
