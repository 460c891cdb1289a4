"""`sightmill predict --append` and `--sort`: keep a sheet of answers, and the photos sorted, as more arrive."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from sightmill.api import outputs
from sightmill.api.predictor import Asked, Predictor, Row, cells
from sightmill.artifacts import Said
from sightmill.batch import sheet, sorting
from sightmill.batch.totals import Totals, needs_review
from sightmill.core import InputError, addresses, progress
from sightmill.data.files import downloads, trees
from sightmill.data.files.trees import File
from sightmill.data.sources.listing import is_notes
from sightmill.inference.classifier import label_in
from sightmill.monitoring.recording import recorder_of
from sightmill.workspace.layout import Workspace


class Job:
    """It loads no model unless there is a photo to classify."""

    def __init__(self, paths: Sequence[Path], workspace: Workspace | None, table: Path | None, top: Path | None):
        self._workspace, self._table, self._top = workspace, table, top
        if table:
            outputs.require_table(table, "--append")
        if top:
            _require_folder(top, paths)
        for target in (table, top):
            if target and workspace:
                outputs.require_outside(target, workspace)
        # A day may bring none. The sheet has whole paths, so that it does not matter where the job starts.
        found = (replace(file, text=os.path.abspath(file.text)) for file in trees.any_files_in(paths))  # noqa: PTH100
        self._photos = list({file.text: file for file in found if not is_notes(file.text)}.values())
        self.new, self.in_sheet, self.sorted = Totals(), Totals(), ""

    def answers(self, asked: Asked) -> Iterator[Row]:
        """Those for the photos that can be read. A photo's row is written last, so an interrupted job does it again."""
        with ExitStack() as stack:
            table = stack.enter_context(sheet.opened(self._table)) if self._table else None
            if photos := [photo for photo in self._photos if not table or table.lacks(photo)]:
                yield from self._classify(photos, asked, table, stack)
            for row in table.rows if table else ():
                self.in_sheet.add(sheet.label_in(row), row)

    def _classify(self, photos: list[File], asked: Asked, table: sheet.Sheet | None, stack: ExitStack) -> Iterator[Row]:
        predictor, fingerprints = Predictor(self._workspace, asked), dict[Path, str]()
        sorter = stack.enter_context(sorting.opened(self._top)) if self._top else None
        recorder = recorder_of(self._workspace) if table and self._workspace else None
        if recorder:
            stack.enter_context(recorder.running())
        if table:
            table.widen([*predictor.columns(), "error", "version", "time", sheet.FINGERPRINT])

        passing = downloads.Passing(photos)

        def files() -> Iterator[Path]:
            """The fingerprint is taken first, so that a photo which changes meanwhile is not taken for done."""
            for photo, file in zip(passing, photos, strict=True):
                fingerprints[photo] = sheet.fingerprint(file) if table else ""
                yield photo

        for photo, scores, row in predictor.rows(files(), len(photos), shows_progress=bool(table)):
            label, is_read = label_in({"label": ""} | row), not isinstance(scores, str)
            if sorter and addresses.behind(photo):
                # A download's time only marks its version, and would be the copy's.
                with suppress(OSError):
                    os.utime(photo)
            if sorter:
                sorter.add(photo, label, needs_review(row)) if is_read else sorter.add_unreadable(photo)
            if table:
                stamps = {"version": predictor.model.version, "time": f"{datetime.now():%F %T}"}
                table.add(cells(row) | stamps | {sheet.FINGERPRINT: fingerprints.pop(photo)})
            self.new.add(label, row)
            if isinstance(scores, str):
                progress.heading(f"Cannot read {row['path']}: {scores}")
            elif recorder:
                said = Said(label, row["confidence"], scores.familiarity, row["familiar"])
                recorder.add(predictor.model.version, said, photo)
            passing.let_go(photo)
            if is_read:
                yield row
        self.sorted = str(sorter or "")


def _require_folder(top: Path, paths: Sequence[Path]) -> None:
    if top.exists() and not top.is_dir():
        raise InputError(f"--sort {top} is a file. Give a folder.")
    outputs.require_apart(top, paths)
    if inside := [path for path in paths if path.resolve().is_relative_to(top.resolve())]:
        raise InputError(f"{inside[0]} is inside {top}. Give --sort a folder apart from the photos.")
    outputs.require_writable(next(filter(Path.exists, [top, *top.absolute().parents])) / "photo")
