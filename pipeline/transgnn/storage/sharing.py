"""Give a folder another's files without a copy, where the disk allows.

No stored file is ever written to in place, so the two can never change each other's.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from transgnn.storage.artifact import MANIFEST
from transgnn.storage.folder import Folder


def share(source: Folder, target: Folder, names: Iterable[str]) -> None:
    for name in names:
        if not (source.is_remote or target.is_remote):
            with suppress(OSError):  # as from another disk
                Path(target.url, name).parent.mkdir(parents=True, exist_ok=True)
                os.link(Path(source.url, name), Path(target.url, name))
                continue
        with target.writing(name, source.size(name)) as path:
            shutil.copyfile(source.local(name), path)


def share_folder(source: Folder, target: Folder) -> None:
    share(source, target, sorted(source.stamps(), key=lambda name: name == MANIFEST))
