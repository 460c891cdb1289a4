"""The backup's branch and the versions' tags, here and in git's remote.

The remote is reached with the git program, which has the user's keys, credential helpers and proxies.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from sightmill.artifacts import Backup
from sightmill.core import Failure, InputError, processes, secrets
from sightmill.workspace import git

NAME = "sightmill/backup"
BRANCH = f"refs/heads/{NAME}"
# The last of its commits that this workspace has merged.
MERGED = "refs/sightmill/merged"
# With no remote, a repository is its own, which a colleague on the same machine may clone and push to.
ITSELF = "."
_OUR_TAG = re.compile(r"refs/tags/.*[/-](v\d+(\.\d+)?|champion-\d+)")
_SECONDS = 900


class Overtaken(Failure):
    """Another clone has pushed meanwhile."""


def run(root: Path, *arguments: str) -> str:
    if not shutil.which("git"):
        raise InputError("This needs the git program. Install it, and run again.")
    # Nobody can answer a nightly run's question about a password.
    variables = {} if sys.stdin and sys.stdin.isatty() else {"GIT_TERMINAL_PROMPT": "0"}
    command, env = ["git", "-C", str(root), *arguments], processes.environment(**variables)
    try:
        result = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise Failure(f"`git {arguments[0]}` did not finish in {_SECONDS} s.") from None
    if result.returncode:
        said = secrets.without_passwords(" ".join(result.stderr.split()))
        raise Failure(f"`git {arguments[0]}` failed: {said[:400].rstrip('.')}.")
    return result.stdout


def is_shared(root: Path) -> bool:
    """Whether it has been pushed, or cloned from one that was."""
    return bool(git.head(root) and git.target(root, _fetched(git.remote(root) or ITSELF)))


def read(root: Path, commit: str | None) -> Backup | None:
    content = git.read(root, commit, Backup.FILE) if commit else None
    return None if content is None else Backup.parse(content, f"The branch {NAME}")


def commit(root: Path, backup: Backup, parents: Sequence[str | None], message: str) -> str:
    content = TypeAdapter(Backup).dump_json(backup, indent=1)
    return git.commit_file(root, Backup.FILE, content, list(dict.fromkeys(filter(None, parents))), message)


class Remote:
    """Git's remote, as it was when this was made."""

    def __init__(self, root: Path, name: str | None = None) -> None:
        self._root, self._name = root, (name := name or git.remote(root) or ITSELF)
        self._references = self._list()
        self.backup = self._references.get(BRANCH)
        if self.backup and self.backup != git.target(root, _fetched(name)):
            run(root, "fetch", "--no-tags", name, f"+{BRANCH}:{_fetched(name)}")
            self.backup = git.target(root, _fetched(name))
        if self.backup and (head := git.head(root)) and not git.common_ancestor(root, self.backup, head):
            raise InputError(
                f"Git's remote {name} has the backup of another workspace. Give this one a repository of its own, "
                f"with `git remote set-url {name} URL`."
            )

    def fetch_tags(self) -> None:
        """The remote's win. A version's own is the same everywhere, and the champion is marked again afterwards."""
        theirs = {name: target for name, target in self._references.items() if _OUR_TAG.fullmatch(name)}
        if wanted := [f"+{name}:{name}" for name, target in theirs.items() if git.target(self._root, name) != target]:
            run(self._root, "fetch", "--no-tags", self._name, *wanted)

    def push(self, backup: str, with_tags: bool) -> None:
        """All or nothing. The user's own branch goes only to a remote that lacks it, so that git can clone that."""
        tags = [f"refs/tags/{tag}" for tag in git.tagged_commits(self._root)]
        own = [*filter(_OUR_TAG.fullmatch, tags), *(f"refs/heads/{b}" for b in [git.branch(self._root)] if b)]
        names = [name for name in own if with_tags and name not in self._references]
        if backup == self.backup and not names:
            return
        try:
            run(self._root, "push", "--atomic", self._name, f"{backup}:{BRANCH}", *(f"{name}:{name}" for name in names))
        except Failure as error:
            if self._list() != self._references:
                raise Overtaken(str(error)) from None
            raise
        if self._name != ITSELF:
            git.point(self._root, _fetched(self._name), backup)

    def _list(self) -> dict[str, str]:
        lines = run(self._root, "ls-remote", "--refs", "--heads", "--tags", self._name).splitlines()
        return {name: target for target, name in (line.split("\t") for line in lines)}


def bundle(root: Path, file: Path) -> None:
    """All that a remote would have, as one file that git can clone."""
    run(root, "bundle", "create", os.fspath(file), "HEAD", "--branches", "--tags")


def _fetched(remote: str) -> str:
    return BRANCH if remote == ITSELF else f"refs/remotes/{remote}/{NAME}"
