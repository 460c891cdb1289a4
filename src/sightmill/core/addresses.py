"""Addresses such as s3://bucket/photos, which a Path would spoil.

Each stands for a path in a folder of downloads, FOLDER/s3/bucket/photos, from which it can be read back. So commands
pass paths around, and only `data.files` knows that some of them are listed and fetched from elsewhere.
"""

import os
import posixpath
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sightmill.core.errors import InputError

FOLDER = "downloads.sightmill"
_ADDRESS = re.compile(r"((?:\w+::)*[a-z][a-z0-9+.-]+)://(.*)", re.IGNORECASE | re.DOTALL)
# A secret key may hold a slash, and on the web a token may stand for the user.
_SECRET = re.compile(r"\?|^[^/]*//[^/]*:(?!\d+/)[^@]*@|^https?://[^/]*@", re.IGNORECASE)
# A key's parts may be empty, . or .., and each of those, or of their look-alikes, is written with one more %.
_ESCAPED = r"(?=%*\.{0,2}(?:/|\Z))"


def is_address(text: object) -> bool:
    return isinstance(text, str) and bool(_ADDRESS.match(text))


def require_no_secret(text: object) -> None:
    if is_address(text) and _SECRET.search(str(text)):
        raise InputError(
            "The address has a password, a token or a query, which would be saved and logged. Give it without, and "
            "put the credentials where your other tools find them, such as AWS_ACCESS_KEY_ID or ~/.aws."
        )


def locate(given: str | os.PathLike[str], downloads: Path) -> Path:
    """The path that stands for an address. Any other path is itself."""
    if not isinstance(given, str) or not (found := _ADDRESS.match(given)):
        return Path(os.path.expanduser(given))  # noqa: PTH111, since Path's own raises for an unknown user.
    require_no_secret(given)
    if "::" in given:
        raise InputError(f"{given} is a chain of addresses. Give only the last, even if it is an archive's.")
    if (scheme := found[1].lower()) in ("file", "local"):
        return Path(found[2])
    if not found[2].strip("/"):
        raise InputError(f"{given} names no bucket. Give an address such as s3://bucket/photos.")
    return downloads / scheme / escaped(found[2].rstrip("/"))


def behind(path: str | Path) -> str | None:
    """The address that a path stands for, if any."""
    start, found, rest = str(path).partition(f"/{FOLDER}/")
    if not found or not start.startswith("/") or "/" not in rest:
        return None
    scheme, _, rest = rest.partition("/")
    return f"{scheme}://{re.sub(f'(?<![^/])%{_ESCAPED}', '', rest)}"


def bucket_of(path: str) -> str | None:
    """The path that stands for the whole of its bucket or host."""
    start, found, rest = path.partition(f"/{FOLDER}/")
    return start + found + "/".join(rest.split("/")[:2]) if behind(path) else None


def relative(address: str, folder: str) -> str | None:
    """The way to an address from a folder's, if the two are in one bucket."""
    if not (is_address(address) and is_address(folder)) or address.split("/")[:3] != folder.split("/")[:3]:
        return None
    return posixpath.relpath(*(f"/{escaped(text.partition('://')[2])}" for text in (address, folder)))


def escaped(key: str) -> str:
    return re.sub(f"(?<![^/]){_ESCAPED}", "%", key)


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for downloads that no workspace keeps."""
    with tempfile.TemporaryDirectory(prefix="sightmill-") as folder:
        yield Path(folder).resolve() / FOLDER
