"""Choose the images to label next, and save the choice for `review`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, zip_longest
from pathlib import Path

from sightmill.artifacts import RANDOM, Card, Example, Pick, is_reserved, written
from sightmill.core import InputError, progress, storage
from sightmill.core.params import file as params_file
from sightmill.data import labels
from sightmill.data.audit import duplicates
from sightmill.data.audit.thumbnails import Thumbnails
from sightmill.data.examples import Table
from sightmill.data.files.content import Unreadable
from sightmill.data.files.trees import File
from sightmill.evaluation import renaming, task
from sightmill.inference.classifier import Scores, is_familiar, rule_of
from sightmill.registry import location
from sightmill.review import candidates
from sightmill.review.desk import Desk
from sightmill.review.pool import Pool
from sightmill.review.screens import MOST_LEARNED
from sightmill.workspace import dataset, source
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import models, scoring

_SUGGESTIONS = 5
# Candidates are compared with the labelled images this many at a time, or twice as many as are wanted.
_SHORTLIST = 200
# With a greater lead over the runner-up, an answer is not called unsure.
_SURE_LEAD = 0.6
# With no model, it chooses among this many images, taken at random, or twice as many as are wanted.
_LOOKED_AT, _MOST_COMPARED = 1000, 10_000
_TYPICAL, _NO_ANSWER = "typical of a group of similar images", {"label": "", "confidence": None}


@dataclass
class Chosen:
    picks: list[Pick] = field(default_factory=list)
    # How many files there were, and why some were passed over.
    files: int = 0
    labelled: int = 0
    copies: int = 0
    unreadable: list[Path] = field(default_factory=list)
    # All are test images, whose labels are known. They show how well the choice finds mistakes, and are not saved.
    is_trial: bool = False


def pick(workspace: Workspace, paths: Sequence[Path], count: int) -> Chosen:
    if location.store_exists(workspace.store) and models.open_store(workspace).champion():
        version, chosen = _with_the_champion(workspace, paths, count)
    else:
        version, chosen = 0, _with_no_model(Desk(workspace, paths), count)
    if chosen.picks and not chosen.is_trial:
        source.journal_of(workspace).add_picks(version, chosen.picks)
    return chosen


def _with_no_model(desk: Desk, count: int) -> Chosen:
    """As the page's grid chooses, but one image for each group."""
    pool, status, ahead = Pool(desk), desk.status(()), max(_LOOKED_AT, 2 * count)
    meter = progress.Meter("Looking at images", min(ahead, status.left) + min(MOST_LEARNED, len(desk.state().learned)))
    while pool.grow(ahead):
        meter.update(len(pool))
    labelling, files = replace(pool.labelling(), considered=min(ahead, _MOST_COMPARED)), desk.waiting.found
    picks = _at_random(labelling.to_draw, len(labelling.waiting), files, count)
    for digest, guess in islice(labelling.most_useful(), count - len(picks)):
        why = f"unsure, could be {written(guess.label)} or {written(guess.other)}" if guess else _TYPICAL
        picks.append(Pick(files[digest].as_uri(), digest, why, [], _NO_ANSWER))
    unreadable = list(map(Path, sorted(desk.waiting.unreadable)))
    return Chosen(picks, len(desk.waiting), len(desk.waiting) - desk.status(()).left - len(unreadable), 0, unreadable)


def _at_random(reserved: Sequence[str], others: int, files: Mapping[str, Path], count: int) -> list[Pick]:
    """A quarter of the picks, or more if the other images run out."""
    drawn = reserved[: max(round(count / 4), count - others)]
    return [Pick(files[digest].absolute().as_uri(), digest, RANDOM, [], _NO_ANSWER) for digest in drawn]


def _with_the_champion(workspace: Workspace, paths: Sequence[Path], count: int) -> tuple[int, Chosen]:
    found, chosen = list(candidates.files(workspace, paths)), Chosen()
    model, params = models.locate(workspace, "champion"), params_file.load(workspace.params)
    card = Card.read(model.folder)
    with dataset.today(workspace, params) as table:
        files = _unlabelled(table, found, chosen)
        if params.data.unlabelled and not chosen.is_trial:
            reserved = [d for d in sorted(files) if is_reserved(d) and not files[d].is_relative_to(workspace.kept)]
            chosen.picks = _at_random(reserved, len(files) - len(reserved), files, count)
            files = {digest: files[digest] for digest in files.keys() - reserved}
        scores = scoring.by_digest(model.folder, card, files, workspace.caches) if files else {}
        card, scores = renaming.merged(card, scores, params.data.renames)
        chosen.unreadable += [files[digest] for digest, row in scores.items() if not row.probabilities.any()]
        if paths and len(chosen.unreadable) == len(found):
            raise InputError("None of the files is an image that can be read. Give image files, or a folder of them.")
        ranked = order({digest: row for digest, row in scores.items() if row.probabilities.any()}, card)
        digests = list(
            islice(_without_copies(table, ranked, files, max(_SHORTLIST, 2 * count), chosen), count - len(chosen.picks))
        )
    rule = rule_of(vars(card))
    for digest in digests:
        row = scores[digest].probabilities
        why = reason(scores[digest], card), rule.ranked(row)[:_SUGGESTIONS], rule.describe(row)
        chosen.picks.append(Pick(files[digest].absolute().as_uri(), digest, *why))
    return model.version, chosen


def order(scores: Mapping[str, Scores], card: Card) -> Iterator[str]:
    """The unsure, by the smallest lead over the runner-up, take turns with the unfamiliar, the strangest first."""
    kind, rule = task.of(card.task), rule_of(vars(card))
    unsure = sorted(scores, key=lambda digest: (kind.closest_call(scores[digest].probabilities, rule)[0], digest))
    strange = [digest for digest in unsure if is_familiar(scores[digest].familiarity, card.familiar_from) is False]
    strange.sort(key=lambda digest: scores[digest].familiarity or 0)
    return filter(None, dict.fromkeys(chain.from_iterable(zip_longest(unsure, strange))))


def reason(scores: Scores, card: Card) -> str:
    lead, other = task.of(card.task).closest_call(scores.probabilities, rule_of(vars(card)))
    reasons = [
        *["unfamiliar"] * (is_familiar(scores.familiarity, card.familiar_from) is False),
        *[f"unsure, {other}"] * (lead < _SURE_LEAD),
    ]
    return " and ".join(reasons) or "the least sure of the rest"


def _unlabelled(table: Table, found: Sequence[Path], chosen: Chosen) -> dict[str, Path]:
    """By content hash."""
    hashed = []
    for file in progress.track(found, "Hashing images", len(found)):
        try:
            File(str(file)).stamp()
            hashed.append((storage.file_digest(file), file))
        except (Unreadable, OSError):
            chosen.unreadable.append(file)
    tests = {example.digest for example in table.examples if example.split == "test"}
    chosen.is_trial = bool(hashed) and all(digest in tests for digest, _ in hashed)
    known = set() if chosen.is_trial else labels.settled(table.index)
    files = {digest: file for digest, file in reversed(hashed) if digest not in known}
    chosen.files, chosen.labelled = len(found), sum(digest in known for digest, _ in hashed)
    chosen.copies = len(hashed) - chosen.labelled - len(files)
    return files


def _without_copies(
    table: Table, ranked: Iterator[str], files: Mapping[str, Path], shortlist: int, chosen: Chosen
) -> Iterator[str]:
    """Of each other, or of the images that have a label. A run would leave out a copy of a test image."""
    labelled = [example for example in (*table.examples, *table.unused) if example.digest not in files]
    seen, distinct = {example.digest for example in labelled}, duplicates.Distinct(table.pixels)
    while digests := list(islice(ranked, shortlist)):
        entries = [*labelled, *(Example(str(files[digest].absolute()), digest, "", None) for digest in digests)]
        gone = table.pixels.fill(entries, table.images)
        readable = {entry.digest: entry.label for entry in entries if entry.digest not in gone}
        pairs = duplicates.near_pairs(readable, Thumbnails(readable, table.pixels))
        known = {digest for pair in pairs if seen.intersection(pair) for digest in pair}
        for digest in digests:
            if digest in gone:
                chosen.unreadable.append(files[digest])
            elif digest not in known and distinct.admits(digest):
                yield digest
            else:
                chosen.copies += 1
