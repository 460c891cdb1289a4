"""`sightmill monitor`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sightmill.cli.options import WorkspaceOption
from sightmill.core import progress, terminal
from sightmill.core.errors import is_read_only
from sightmill.workspace.layout import Workspace


def monitor(
    folder: WorkspaceOption = Path(), as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Look for drift: compare the answers that `serve` has given with those for the test images."""
    workspace = Workspace.open(folder)
    terminal.divert_libraries(workspace.log("monitor"))
    from sightmill.monitoring import drift, page
    from sightmill.monitoring.watch import compare

    watched, say = compare(workspace), progress.heading if as_json else progress.result
    recent, reasons = (watched.recent, list(watched.reasons.values())) if watched else ([], [])
    if as_json:
        found = {"answers": len(recent), "unfamiliar": drift.unfamiliar(recent), "drifted": bool(reasons)}
        progress.result(json.dumps(found | {"reasons": reasons, "version": watched and watched.version}, indent=1))
    if not watched:
        say("No answers have been recorded yet. `sightmill serve` records them, unless monitor.record is false.")
        return
    lines = [*filter(None, [watched.replaced]), f"{watched.headline}.", *(f"  {reason}" for reason in reasons), ""]
    lines.append(f"Version {watched.version} gave {len(recent):,} answer{'s' * (len(recent) > 1)} {watched.period}.")
    lines += [f"{name:17}{now:6.1%}, against {was:.1%} on the test images" for name, was, now in watched.measures()]
    try:
        page.write(workspace.monitor_report, watched)
        lines.append(f"\nThe plots are in {workspace.monitor_report}")
    except OSError as error:
        if not is_read_only(error):
            raise
    if reasons and not watched.replaced:
        lines.append("To teach the model the new images, label some with `sightmill pick` and `sightmill review`.")
    say("\n".join(lines))
