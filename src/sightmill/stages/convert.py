"""Audit the snapshot, and turn it into TFRecords."""

from sightmill.artifacts import BaseVersion
from sightmill.core import InputError, progress
from sightmill.core.params.schema import Params
from sightmill.data.audit import text
from sightmill.data.splits import ledger
from sightmill.workspace import dataset
from sightmill.workspace.layout import Workspace

_NAMED_ON_SCREEN = 5


def run(workspace: Workspace, params: Params) -> None:
    table = dataset.of_snapshot(workspace, params)
    findings = table.findings
    findings.write(workspace.findings)
    for line in text.faults(findings, _NAMED_ON_SCREEN):
        progress.note(line)
    if findings.errors:
        raise InputError(f"{findings.errors[0]} The whole audit is in {workspace.findings}.")
    ledger.extend(workspace.ledger, table.ledger)

    # Imported late: bad input is reported before TensorFlow loads.
    from sightmill.data import records
    from sightmill.reports import data_report

    examples = table.for_a_run()
    trained_on = records.write(examples, table.pixels, workspace.records, workspace.test_records).fingerprint
    examples.write(workspace.examples)
    # With the same training records the base stays, and so the train stage stays up to date.
    if not workspace.base.is_file() or BaseVersion.read(workspace.base).images != trained_on:
        BaseVersion(BaseVersion.read(workspace.latest_base).version, trained_on).write(workspace.base)
    data_report.write(workspace.reports / "data.html", table, linked=True)
    progress.note(f"{text.sizes(findings)}. See reports/data.html")
