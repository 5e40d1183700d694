"""Names that are URLs, where a file on this computer is needed."""

import re
from os import PathLike
from pathlib import Path

from offbeat.errors import OffbeatError

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+]+:(?=/)")  # one letter is a drive; `Path` turns // into /


def is_url(name: str | PathLike[str]) -> bool:
    """Whether a name starts with a scheme such as s3:/, and not with a folder that has such a name."""
    scheme = _SCHEME.match(str(name))
    return scheme is not None and not Path(scheme[0]).is_dir()


def refuse_url(name: str | PathLike[str]) -> None:
    """Raise an error that says what to do, if the name is a URL."""
    if is_url(name):
        url = re.sub(":/+", "://", str(name), count=1)
        raise OffbeatError(
            f"{url} is a URL. Use a file on this computer. Only detect with --cluster takes URLs, for its data and "
            "its -o FOLDER; --cluster local needs no other machine."
        )
