"""Short ways to list and audit a dataset with no workspace."""

from sightmill.api import audit
from sightmill.core.params import file as params_file
from sightmill.data.sources import readers


def listed(source, **data):
    return readers.read(
        source, params_file.check_part({f"data.{key}": value for key, value in data.items()}, "data.").data
    )


def rows(listing):
    return sorted((file.path, file.label, file.split) for file in listing.files)


def audited(source, settings=None):
    with audit.examples(source, None, settings or {}) as table:
        return table.findings


def touch(folder, *names):
    """Files that are listed but never decoded. Each holds its own name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def write(folder, name, *lines, encoding="utf-8"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes("".join(f"{line}\n" for line in lines).encode(encoding))
    return folder / name


def labels(listing):
    return {file.path: file.label for file in listing.files}


def said(listing):
    return "\n".join([listing.description(), *listing.warnings])
