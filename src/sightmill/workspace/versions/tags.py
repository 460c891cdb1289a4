"""What git knows of the versions, which is all that a clone knows.

Each version has a tag, NAME/vN. Each change of champion adds a tag NAME/champion-K to that version's commit, with K
counting up. One tag that moved would be simpler, but git neither pushes nor fetches a tag that has changed.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from sightmill.artifacts import Ruling
from sightmill.workspace import git
from sightmill.workspace.layout import TRACKED_FILES

CHAMPION_MARK = re.compile(r"[/-]champion-(\d+)$")


@dataclass(frozen=True)
class Tagged:
    tag: str
    version: int
    # Tags of format 1 do not give it.
    fingerprint: str | None


class Tags:
    def __init__(self, root: Path, name: str) -> None:
        self._root, self._name = root, name

    def versions(self) -> list[Tagged]:
        """Lowest first."""
        found = []
        for tag, message in (git.version_tags(self._root) if git.head(self._root) else {}).items():
            if number := re.fullmatch(rf"{re.escape(self._name)}[/-]v(\d+)(\.\d+)?", tag):
                fingerprint = re.search(r"^Fingerprint (\w+)$", message, re.MULTILINE)
                found.append(Tagged(tag, int(number[1]), fingerprint and fingerprint[1]))
        return sorted(found, key=lambda tagged: tagged.version)

    def champion(self) -> Tagged | None:
        if not (marks := self._marks()):
            return None
        commits = git.tagged_commits(self._root)
        return next((tagged for tagged in self.versions() if commits[tagged.tag] == marks[max(marks)]), None)

    def add_version(self, number: int, fingerprint: str, ruling: Ruling, run_id: str) -> str:
        """Returns the tag. One that exists is never changed, so it gives the gate's first verdict."""
        for tagged in self.versions():
            if (tagged.version, tagged.fingerprint) == (number, fingerprint):
                return tagged.tag
        git.start(self._root, TRACKED_FILES)
        heading = f"Version {number} of {self._name}: {ruling.outcome}"
        message = f"{heading}\n\n{' '.join(ruling.reason.split())}\n\nFingerprint {fingerprint}\nMLflow run {run_id}"
        return git.tag_files(self._root, (*TRACKED_FILES, "dvc.lock"), f"{self._name}/v{number}", message)

    def mark_champion(self, number: int) -> None:
        """A version that a colleague made on a shared server may have no tag here."""
        tagged = [tagged for tagged in self.versions() if tagged.version == number]
        if tagged and self.champion() != tagged[-1]:
            git.tag_again(self._root, tagged[-1].tag, f"{self._name}/champion-{max(self._marks(), default=0) + 1}")

    def _marks(self) -> dict[int, str]:
        commits = git.tagged_commits(self._root) if git.head(self._root) else {}
        found = ((CHAMPION_MARK.fullmatch(tag, len(self._name)), tag) for tag in commits if tag.startswith(self._name))
        return {int(mark[1]): commits[tag] for mark, tag in found if mark}
