"""Say how a source is read differently from how an earlier release read it."""

from collections.abc import Iterator

from sightmill.artifacts import Example, Index, classes_in, written

# Raise it with any change that gives an unchanged source other labels, splits or groups.
RULES = 1


def notice(before: Index | None, now: Index) -> str | None:
    if before is None or before.rules == now.rules or not (changes := list(_changes(before, now))):
        return None
    return (
        f"This release reads sources by new rules, and what is trained on changes: {'; '.join(changes)}. "
        "The changelog has the settings that keep the earlier reading."
    )


def _changes(before: Index, now: Index) -> Iterator[str]:
    old, new = ({entry.digest: entry for entry in index.files} for index in (before, now))
    pairs = [(old[digest], entry) for digest, entry in new.items() if digest in old]
    unused_before, unused = ({file.path: file.reason for file in i.skipped + i.unlabelled} for i in (before, now))
    paths = {entry.name for entry in before.files}
    found = {
        "with another label": [
            f"{b.name}, from {written(a.label)} to {written(b.label)}"
            for a, b in pairs
            if classes_in(a.label) != classes_in(b.label)
        ],
        "with another split": [f"{b.name}, now {_split(b)}" for a, b in pairs if _split(a) != _split(b)],
        "newly in a group": [f"{b.name}, in {b.group}" for a, b in pairs if b.group and not a.group],
        "no longer used": [f"{path} ({reason})" for path, reason in unused.items() if path in paths],
        "used for the first time": [e.name for e in now.files if e.name in unused_before and e.digest not in old],
    }
    for kind, files in found.items():
        if files:
            yield f"{len(files):,} image{'s' * (len(files) > 1)} {kind}, such as {files[0]}"


def _split(entry: Example) -> str:
    return f"in the source's {entry.split} split" if entry.split in ("val", "test") else "not held out by the source"
