"""The commands that look after versions: `models`, `promote`, `push`, `clone`, `prune` and `export`."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sightmill.cli.options import JsonOption, WorkspaceOption, open_quietly, print_table
from sightmill.core import InputError, progress, terminal

if TYPE_CHECKING:
    from sightmill.registry.listing import Version

# Reasons and promotions are given for this many of the latest. --json has them all.
_EXPLAINED = 5
_SCORES = {"ACCURACY": "accuracy", "BALANCED": "balanced_accuracy", "MEAN AP": "mean_average_precision"}
_GRADES = {"MEAN ERROR": "mean_grade_error"}
_GOOD_ONLY = {"FALSE ALARMS": "false_alarms", "RECALL": "recall", "AUROC": "auroc"}


def models(folder: WorkspaceOption = Path(), as_json: JsonOption = False) -> None:
    """List the versions, with their scores and verdicts, and the champion."""
    workspace = open_quietly(folder, "models")
    from sightmill.api.versions import list_versions

    versions = list_versions(workspace)
    if as_json:
        progress.result(json.dumps([asdict(version) for version in versions], indent=1))
    elif not versions:
        progress.result("No versions yet. Train one with `sightmill run`.")
    else:
        _print(versions)
        if notes := list(_notes(versions)):
            progress.result("\n".join(["", *notes]))


def promote(
    number: Annotated[str, typer.Argument(metavar="N", help="The version's number.")], folder: WorkspaceOption = Path()
) -> None:
    """Make a version the champion: approve it, or roll back to it."""
    workspace = open_quietly(folder, "promote")
    if not number.lower().removeprefix("v").isdecimal():
        raise InputError(f"{number} is not a version's number. `sightmill models` lists them.")
    from sightmill.api import versions

    versions.promote(workspace, number)


def push(folder: WorkspaceOption = Path()) -> None:
    """Back up all of the workspace to its DVC remote and to git's, and take in what other clones have pushed."""
    workspace = open_quietly(folder, "push")
    from sightmill.api import versions

    progress.result(versions.push(workspace))


def clone(
    address: Annotated[str, typer.Argument(metavar="GIT_URL", help="The git repository that `push` sent it to.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Get a whole workspace from its backup: its versions, verdicts, decisions and champion."""
    terminal.divert_libraries(None)
    from sightmill.api import versions

    found = versions.clone(address, folder := folder.expanduser())
    champion = "".join(f", of which {version.version} is the champion" for version in found if version.champion)
    progress.result(
        f"Cloned {len(found):,} version{'s' * (len(found) != 1)}{champion}.\n"
        f"Next      sightmill models -w {shlex.quote(str(folder))}"
    )


def prune(
    folder: WorkspaceOption = Path(),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
) -> None:
    """Free the disk space of old versions. Images, records and what a rollback needs are kept."""
    workspace = open_quietly(folder, "prune")
    from sightmill.api import versions

    result = versions.prune(workspace, dry_run)
    lines = [f"{'Would free' if dry_run else 'Freed'} {result}."]
    for heading, numbers in (("Versions that lose their model", result.removed), ("Versions kept whole", result.kept)):
        if numbers:
            lines.append(f"{heading}: {', '.join(map(str, numbers))}")
    progress.result("\n".join(lines))


def export(
    target: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder, or an earlier export.")],
    folder: WorkspaceOption = Path(),
    model: Annotated[str, typer.Option(metavar="champion|N", help="The version to export.")] = "champion",
    model_format: Annotated[
        Literal["onnx", "tflite", "savedmodel"],
        typer.Option("--format", case_sensitive=False, help="The model's format."),
    ] = "onnx",
    int8: Annotated[bool, typer.Option("--int8", help="Quantise it to about a quarter of the size.")] = False,
) -> None:
    """Write a folder that classifies images without Sightmill, TensorFlow or the workspace."""
    # Not the export stage's log.
    workspace, target = open_quietly(folder, "export-command"), target.expanduser()
    from sightmill.api import exports

    result = exports.export(workspace, model, target, model_format, int8)
    requirements, script = (shlex.quote(str(target / name)) for name in ("requirements.txt", "predict.py"))
    scores = f"Scores    {result.scores}\n" if result.scores else ""
    progress.result(
        f"Exported  version {result.exported.version} to {target}, as {model_format}{', in 8 bits' * int8}\n"
        f"Size      {result.bytes / 1e6:,.1f} MB, of which the model is {result.model_bytes / 1e6:,.1f} MB\n"
        f"Speed     {result.speed}, without decoding it\n"
        f"{scores}"
        f"Agreement with the original on {result.checked_on}: {result.agreement}\n"
        f"Next      pip install -r {requirements}\n"
        f"          python {script} IMAGE_OR_FOLDER"
    )


def _print(versions: Sequence["Version"]) -> None:
    def scores(version: "Version") -> dict[str, float | None]:
        """Accuracy says little of a model that may have been tested on good images alone."""
        names = _SCORES | _GRADES if version.false_alarms is None else _GOOD_ONLY
        return {title: getattr(version, name) for title, name in names.items()}

    titles = _SCORES | _GRADES | _GOOD_ONLY
    columns = [title for title in titles if any(scores(v).get(title) is not None for v in versions)]

    def cells(version: "Version") -> list[str | None]:
        mark, own = "" if version.comparable else "*", scores(version)
        return [
            f"{version.version}{' champion' * version.champion}{' pruned' * version.pruned}",
            f"{datetime.fromtimestamp(version.created):%F %R}",
            version.network,
            *("" if own.get(c) is None else f"{own[c]:{'.3f' if c in _GRADES else '.1%'}}{mark}" for c in columns),
            f"{version.examples:,}" if version.examples else "",
            version.verdict or "undecided",
        ]

    print_table(["VERSION", "CREATED", "NETWORK", *columns, "TESTED", "VERDICT"], map(cells, versions))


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
