"""A workspace's table of examples as a manifest, which `review --export` writes."""

from contextlib import suppress
from pathlib import Path

from sightmill.artifacts import Example, Index, Label
from sightmill.core import InputError, addresses, storage
from sightmill.core.params import file as params_file
from sightmill.data.files.trees import printable
from sightmill.data.sources.label_cells import as_cell
from sightmill.workspace import dataset
from sightmill.workspace.layout import Workspace

HEADER = ("path", "label", "split", "group", "decision", "decided_by")


def rows(workspace: Workspace) -> list[tuple[Label, ...]]:
    """An image that is in no split has no label either, so that a run passes over it."""
    dataset.require_snapshot(workspace)
    in_snapshot = {(entry.path, entry.digest) for entry in Index.read(workspace.index).files}
    with dataset.today(workspace, params := params_file.load(workspace.params)) as table:
        for message in table.unmatched.values():
            raise InputError(message)

        names = {decision.digest: decision.name for decision in table.index.reviewed.decisions}

        def place(example: Example) -> str:
            """The user's own file, or else Sightmill's most lasting copy."""
            link = table.images / example.path
            if example.path.startswith(f"{dataset.REVIEWED}/"):
                is_near = addresses.relative(name := names[example.digest], params.data.images or params.data.path)
                if is_near and _still_has(workspace, name, example.digest):
                    return name
                return str(next(filter(Path.is_file, (top / link.name for top in dataset.copy_folders(workspace)))))
            if link.is_symlink() and (address := addresses.behind(link.readlink())):
                return address
            # A manifest cannot hold a name that is not UTF-8.
            if link.is_symlink() and printable(target := str(link.readlink())) == target:
                return target
            if (example.path, example.digest) not in in_snapshot:
                raise InputError(
                    f"A manifest cannot name {example.name} until it is in the snapshot. Use `sightmill run`."
                )
            return str(workspace.images / example.path)

        labels = {example.label for example in table.examples}
        people = {decision.digest: decision.by for decision in table.index.reviewed.decisions}

        def rest(example: Example) -> tuple[str, str, str]:
            return example.group or "", example.decision, people.get(example.digest, "") if example.decision else ""

        found = [(place(e), as_cell(e.label, labels), str(e.split), *rest(e)) for e in table.examples]
        found += [(place(e), "", "", *rest(e)) for e in (*table.unused, *table.excluded)]
    # A new image that was only ever left out has no copy.
    present = table.index.paths
    absent = [
        decision for decision in table.index.reviewed.decisions if decision.picked and decision.digest not in present
    ]
    return [*found, *((decision.name, "", "", "", decision.outcome, decision.by) for decision in absent)]


def _still_has(workspace: Workspace, address: str, digest: str) -> bool:
    """As far as is known: its last download is that image."""
    with suppress(OSError, InputError):
        return storage.file_digest(workspace.resolve(address)) == digest
    return False
