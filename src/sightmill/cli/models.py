"""The commands that look after versions: `models`, `promote`, `push` and `prune`."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from sightmill.cli.options import WorkspaceOption
from sightmill.core import InputError, progress, secrets, terminal
from sightmill.workspace.layout import Workspace

if TYPE_CHECKING:
    from sightmill.registry.listing import Version

# Reasons and promotions are given for this many of the latest. --json has them all.
_EXPLAINED = 5
_SCORES = {"ACCURACY": "accuracy", "BALANCED": "balanced_accuracy", "MEAN AP": "mean_average_precision"}


def models(
    folder: WorkspaceOption = Path(), as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """List the versions, with their scores and verdicts, and the champion."""
    workspace = Workspace.open(folder)
    terminal.divert_libraries(workspace.log("models"))
    from sightmill.registry import listing, location
    from sightmill.workspace.versions import unfinished
    from sightmill.workspace.versions.models import open_store, require_not_lost

    require_not_lost(workspace)
    versions = listing.versions(open_store(workspace)) if location.store_exists(workspace.store) else []
    unfinished.close(workspace, unfinished.abandoned(workspace), "KILLED")
    if as_json:
        progress.result(json.dumps([asdict(version) for version in versions], indent=1))
    elif not versions:
        progress.result("No versions yet. Train one with `sightmill run`.")
    else:
        terminal.console(terminal.stdout()).print(_table(versions))
        if notes := list(_notes(versions)):
            progress.result("\n".join(["", *notes]))


def promote(
    number: Annotated[str, typer.Argument(metavar="N", help="The version's number.")], folder: WorkspaceOption = Path()
) -> None:
    """Make a version the champion: approve it, or roll back to it."""
    workspace = Workspace.open(folder)
    if not number.lower().removeprefix("v").isdecimal():
        raise InputError(f"{number} is not a version's number. `sightmill models` lists them.")
    terminal.divert_libraries(workspace.log("promote"))
    # The version is tried on the CPU, so that a training keeps its card.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from sightmill.registry import champions
    from sightmill.workspace.versions.models import open_store
    from sightmill.workspace.versions.registration import promote
    from sightmill.workspace.writer import upgrade_if_due

    upgrade_if_due(workspace)
    store = open_store(workspace)
    version, before = promote(workspace, store, number)
    if before == int(version.version):
        progress.result(f"Version {before} is the champion already.")
        return
    progress.result(f"Version {version.version} is now the champion" + (f", in place of {before}." if before else "."))
    if version.tags.get("verdict") == "rejected":
        progress.heading(f"The gate had rejected it: {version.tags['reason']}.")
    if champions.last_rollback(store):
        progress.heading("New versions will now wait for your approval, until you promote one.")
    if (best := champions.best(store)) not in (None, int(version.version)):
        progress.heading(f"New versions must also come within gate.margin of version {best}, the best past champion.")


def push(folder: WorkspaceOption = Path()) -> None:
    """Send the champion, the latest outputs and every version's images to the DVC remote, as a nightly run does."""
    from sightmill.core.params import file as params_file
    from sightmill.workspace.versions import remote
    from sightmill.workspace.writer import writing

    with writing(workspace := Workspace.open(folder)):
        if not (address := remote.address(workspace)):
            raise InputError(
                "The workspace has no default DVC remote. Add one with `dvc remote add --default NAME URL`."
            )
        progress.heading(f"Pushing to {secrets.without_passwords(address)}")
        remote.push(workspace, address, params_file.load(workspace.params).registry.name)
    progress.result("The remote has it all. To send the versions' tags too, run `git push --tags`.")


def prune(
    folder: WorkspaceOption = Path(),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
) -> None:
    """Free the disk space of old versions. Images, records and what a rollback needs are kept."""
    from sightmill.core.params import file as params_file

    workspace = Workspace.open(folder)
    params = params_file.load(workspace.params)
    terminal.divert_libraries(workspace.log("prune"))
    from sightmill.workspace.versions import prune as pruning

    result = pruning.prune(workspace, params, dry_run)
    lines = [f"{'Would free' if dry_run else 'Freed'} {result}."]
    for heading, numbers in (("Versions that lose their model", result.removed), ("Versions kept whole", result.kept)):
        if numbers:
            lines.append(f"{heading}: {', '.join(map(str, numbers))}")
    progress.result("\n".join(lines))


def _table(versions: Sequence["Version"]) -> Table:
    columns = {title: name for title, name in _SCORES.items() if any(getattr(v, name) is not None for v in versions)}
    headings = ("VERSION", "CREATED", "NETWORK", *columns, "TESTED", "VERDICT")
    table = Table(*headings, box=None, pad_edge=False)
    for version in versions:
        mark = "" if version.comparable else "*"
        table.add_row(
            f"{version.version}{' champion' * version.champion}{' pruned' * version.pruned}",
            f"{datetime.fromtimestamp(version.created):%F %R}",
            version.network,
            *("" if score is None else f"{score:.1%}{mark}" for score in map(vars(version).get, columns.values())),
            f"{version.examples:,}" if version.examples else "",
            version.verdict or "undecided",
        )
    return table


def _notes(versions: Sequence["Version"]) -> Iterator[str]:
    from sightmill.registry.champions import GATE

    if not all(version.comparable for version in versions):
        standard = "champion" if any(version.champion for version in versions) else "latest version"
        yield f"* Not comparable with the {standard}'s score: the test images or their labels differ."
    for version in versions[-_EXPLAINED:]:
        if version.verdict == "rejected":
            yield f"Version {version.version} was rejected: {version.reason}."
        elif version.verdict == "needs approval":
            yield f"Version {version.version} needs approval: {version.reason}."
    history = sorted(promotion for version in versions for promotion in version.promotions)
    by_hand = [(before, after) for before, after in zip([None, *history], history, strict=False) if after.by != GATE]
    for before, promotion in by_hand[-_EXPLAINED:]:
        when = datetime.fromtimestamp(promotion.time)
        replaced = not any(version.champion for version in versions if version.version == promotion.version)
        since = ", and has since been replaced" if replaced else ""
        back = f", rolling back version {before.version}" if before and before.version > promotion.version else ""
        yield f"Version {promotion.version} was made champion by {promotion.by} on {when:%F %R}{back}{since}."
