"""Audit the snapshot, and turn it into TFRecords."""

from sightmill.artifacts.index import Index
from sightmill.core import progress, storage
from sightmill.core.errors import InputError
from sightmill.core.params.schema import Params
from sightmill.core.workspace import Workspace
from sightmill.data.audit import text
from sightmill.data.audit.review import review
from sightmill.data.pixels import PixelCache
from sightmill.data.splits import ledger

_NAMED_ON_SCREEN = 5


def run(workspace: Workspace, params: Params) -> None:
    index = storage.load(workspace.index, Index)
    pixels = PixelCache(workspace.cache("pixels"), params.image)
    result = review(index, workspace.images, pixels, ledger.read(workspace.ledger), params)
    findings = result.findings
    storage.save(workspace.reports / "data.json", findings)
    for line in text.faults(findings, _NAMED_ON_SCREEN):
        progress.note(line)
    if findings.errors:
        raise InputError(f"{findings.errors[0]} The whole audit is in {workspace.reports / 'data.json'}.")
    ledger.extend(workspace.ledger, result.ledger)

    # Imported late: bad input is reported before TensorFlow loads.
    from sightmill.data import records
    from sightmill.reports import data_report

    records.write(result.examples, pixels, workspace.records)
    storage.save(workspace.examples, result.examples)
    data_report.write(workspace.reports / "data.html", result, index, pixels, workspace.records)
    progress.note(f"{text.sizes(findings)}. See reports/data.html")
