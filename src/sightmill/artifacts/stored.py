"""A JSON file that says which format it has, so that every later release can read it.

An artifact holds plain values, never a params class. A field that is added needs a default, and one that is
renamed keeps its old name as an alias. Files of format 1 have no `format` key.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field, ValidationError

from sightmill.core import InputError, storage
from sightmill.core.errors import DamagedFile

FORMAT = 4


@dataclass(frozen=True)
class Stored:
    # Its name within the folder that is given. Without one, the file itself is given.
    FILE: ClassVar[str] = ""
    format: Annotated[int, Field(le=FORMAT)] = field(default=FORMAT, kw_only=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse((path / cls.FILE).read_bytes(), path / cls.FILE)

    @classmethod
    def parse(cls, content: bytes, name: object) -> Self:
        try:
            return storage.parse(content, cls, name)
        except DamagedFile as error:
            if isinstance(cause := error.__cause__, ValidationError) and cause.errors()[0]["loc"] == ("format",):
                raise InputError(f"{name} is from a later release. Upgrade Sightmill to read it.") from None
            raise

    @classmethod
    def recall(cls, path: Path) -> Self | None:
        """For a copy that can be made again. None if it is absent or damaged."""
        try:
            return cls.read(path)
        except (DamagedFile, FileNotFoundError):
            return None

    def write(self, path: Path) -> None:
        storage.save(path / self.FILE, self)
