"""Find the versions that a candidate must be measured against, and have the gate decide."""

from dataclasses import replace
from functools import partial

from sightmill.artifacts import Card, Examples, Ruling
from sightmill.core import InputError
from sightmill.core.params.schema import GateParams
from sightmill.evaluation.comparison import Champion, ChampionComparison
from sightmill.registry import champions, runs
from sightmill.registry.store import Store
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.scoring import score
from sightmill.workspace.versions.tags import Tags


class Judge:
    def __init__(self, workspace: Workspace, store: Store, tags: Tags) -> None:
        self._workspace, self._store, self._tags = workspace, store, tags

    def decide(self, number: int, fingerprint: str, rules: GateParams) -> Ruling:
        workspace, store = self._workspace, self._store
        champion, best = store.champion(), champions.best(store)
        if not champion and (marked := self._tags.champion()) and marked.fingerprint == fingerprint:
            return Ruling("promoted", f"it is {marked.tag}, which git's tags name as the champion")
        if best == champion or best not in store.model_versions():
            best = None
        examples, holds = Examples.read(workspace.examples), []
        scorer = partial(score, images=workspace.images, caches=workspace.caches)
        comparison = ChampionComparison(workspace.export, examples, scorer)
        if rollback := champions.last_rollback(store):
            holds.append(f"version {rollback[0]} was rolled back to {rollback[1]}, and none has been promoted since")
        if absent := self.absent_champion():
            holds.append(
                f"it cannot be compared with version {absent}, which git has a tag for and this MLflow store lacks"
            )

        def decide(rivals: set[int]) -> Ruling:
            present, past = (self._champion(rival) if rival and rival in rivals else None for rival in (champion, best))
            return comparison.decide(present, past, rules, holds)

        rivals = {rival for rival in (champion, best) if rival and rival != number}
        try:
            return decide(rivals)
        # Looked into only now, since the rivals' answers are usually cached, and loading one takes seconds.
        except Exception:
            if not (damaged := sorted(rival for rival in rivals if not self._works(rival))):
                raise
        holds += [f"it cannot be compared with version {rival}, whose files are damaged" for rival in damaged]
        # An approval makes it the one to measure against.
        return replace(decide(rivals.difference(damaged)), bettered_by=None)

    def _works(self, number: int) -> bool:
        try:
            self._store.load(number)
        except InputError:
            return False
        return True

    def _champion(self, number: int) -> Champion:
        export, version = self._store.export_of(number), self._store.find(number)
        tested = runs.tested(self._store, version.run_id) or Card.read(export).tested
        return Champion(number, export, tested, champions.accuracy_when_promoted(version))

    def absent_champion(self) -> int | None:
        """In a clone, or after a store was lost: the champion, or in format 1 a version that may have been it."""
        known = self._store.model_versions()
        prints = {version.tags.get("fingerprint") for version in known.values()}
        marked = self._tags.champion()
        likely = [marked] if marked else [] if self._store.champion() else self._tags.versions()
        return max((v.version for v in likely if v.version not in known and v.fingerprint not in prints), default=None)
