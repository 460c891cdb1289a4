"""Bring everything from outside the workspace into it: images, decisions, code versions and the base."""

from collections import Counter

from ruamel.yaml import YAML

from sightmill.artifacts import BaseVersion, Index, Reviewed, Verdict
from sightmill.core import progress, storage
from sightmill.core.params import file as params_file
from sightmill.core.params.schema import Params
from sightmill.data import rereading
from sightmill.data.splits import ledger
from sightmill.workspace import dataset, fingerprints, source, weights
from sightmill.workspace.layout import STAGES, TEMPLATE, Workspace
from sightmill.workspace.versions import models
from sightmill.workspace.versions.tags import Tags


def run(workspace: Workspace, params: Params) -> None:
    models.require_not_lost(workspace)
    listing = None if source.snapshot_stands_in(params.data, workspace) else source.scan(params.data, workspace)
    weights.identify(workspace, params).write(workspace.start_weights)

    reviewed = _bring_in(workspace, params, (listing or Index.read(workspace.index)).group_pattern)
    if listing is None:
        source.snapshot_of(workspace).keep(reviewed)
        progress.note(
            f"Warning: {workspace.resolve(params.data.path)} does not exist, so the snapshot is used as it is"
        )
    else:
        before = dataset.last_trained_on(workspace)
        progress.note(source.snapshot_of(workspace).update(listing, reviewed))
        is_older = before and before.rules != rereading.RULES
        if is_older and (notice := rereading.notice(before, Index.read(workspace.index))):
            progress.note(f"Warning: {notice}")
    if counts := Counter(decision.outcome for decision in reviewed.decisions):
        progress.note(f"Decided in review: {', '.join(f'{count:,} {kind}' for kind, count in sorted(counts.items()))}")
    if splits := dataset.known_splits(workspace):
        ledger.extend(workspace.ledger, splits)
    if params.race.choose:
        progress.note("race.choose is left for the next `sightmill run`, since a stage cannot change params.yaml")
    _note_base(workspace)
    _write_fingerprints(workspace, params)
    storage.save(workspace.ingested_params, params.flat())
    params_file.keep_copy(workspace.params)


def _bring_in(workspace: Workspace, params: Params, group_pattern: str | None) -> Reviewed:
    has_labels = source.journal_of(workspace).file.exists() or dataset.last_index(workspace)
    if not has_labels and Tags(workspace.home, params.registry.name).versions():
        progress.note(
            "Warning: the earlier versions' snapshot is not here, so this run has neither their splits nor any "
            "labels that were given in review. To get a whole workspace, use `sightmill clone`."
        )
    memory = workspace.root / ".sightmill/cache/reviewed.json"
    return dataset.bring_in(workspace, params.data, group_pattern, workspace.images, memory)


def _write_fingerprints(workspace: Workspace, params: Params) -> None:
    """DVC cannot see a default that params.yaml leaves out, so for the stages that list it, it counts as code."""
    written, stages = params_file.read(workspace.params), YAML(typ="safe").load(TEMPLATE / "dvc.yaml")["stages"]
    codes = fingerprints.of_stages(STAGES[1:-1], params.model.name, workspace.cache("code.json"))
    for stage, code in zip(STAGES[1:-1], codes, strict=True):
        listed = set(stages[stage].get("params", ()))
        implied = {k: v for k, v in params.flat().items() if k not in written and {k, k.partition(".")[0]} & listed}
        fingerprint = storage.digest(code, implied)
        storage.write_if_changed(workspace.code_fingerprint(stage), fingerprint.encode())


def _note_base(workspace: Workspace) -> None:
    """Only when the images have changed, so that a new version does not itself make the next run train."""
    known = BaseVersion.recall(workspace.latest_base) or BaseVersion()
    if known.images != (images := storage.file_digest(workspace.index)):
        last = Verdict.recall(workspace.verdict)
        BaseVersion((last and (last.base or last.version)) or known.version, images).write(workspace.latest_base)
