"""What a workspace needs of git. It uses libgit2, so it needs no git program or identity."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pygit2
from pygit2.enums import FileMode, ObjectType, ReferenceFilter

from sightmill.core import secrets


def start(root: Path, files: Iterable[str]) -> None:
    """Give `root` a repository and a first commit, which `dvc exp` needs. Existing history is left alone."""
    exists = (root / ".git").exists()
    repository = pygit2.Repository(str(root)) if exists else pygit2.init_repository(root, initial_head="main")
    if repository.head_is_unborn:
        for name in files:
            repository.index.add(_entry(repository, root, name))
        repository.index.write()
        tree = _tree(repository, root, files)
        repository.create_commit("HEAD", _author(), _author(), "Start a Sightmill workspace", tree, [])


def head(root: Path) -> str | None:
    repository = pygit2.Repository(str(root)) if (root / ".git").exists() else None
    return None if repository is None or repository.head_is_unborn else str(repository.head.target)


def version_tags(root: Path) -> list[str]:
    repository = pygit2.Repository(str(root))
    tags = (repository.get(reference.target) for reference in repository.references.iterator(ReferenceFilter.TAGS))
    return sorted(tag.name for tag in tags if isinstance(tag, pygit2.Tag) and tag.tagger.email == _author().email)


def read_everywhere(root: Path, name: str) -> dict[str, bytes]:
    """A file's content at each branch, tag and experiment that has it, by the reference's full name."""
    repository = pygit2.Repository(str(root))
    trees = {}
    for reference in repository.references.objects:
        # A tag may name something other than a commit, and DVC leaves references that lead nowhere.
        with suppress(pygit2.GitError, KeyError, ValueError):
            trees[reference.name] = reference.peel(pygit2.Tree)
    return {reference: tree[name].read_raw() for reference, tree in trees.items() if name in tree}


def tag_files(root: Path, files: Iterable[str], name: str, message: str) -> str:
    """Tag HEAD plus `files` as they are now, without touching the branch or the index.

    The last line of `message` identifies what is tagged. If `name` already marks something else, as
    it may in a workspace that shares an MLflow server, a suffix is added. Returns the name used.
    """
    repository = pygit2.Repository(str(root))
    # Git cannot have both a tag `a` and a tag `a/b`.
    if f"refs/tags/{name.partition('/')[0]}" in repository.references:
        name = name.replace("/", "-")
    wanted, attempt = name, 1
    while (taken := repository.references.get(f"refs/tags/{name}")) is not None:
        if taken.peel(pygit2.Commit).message.endswith(message.splitlines()[-1]):
            return name
        attempt += 1
        name = f"{wanted}.{attempt}"
    parents = [] if repository.head_is_unborn else [repository.head.target]
    commit = repository.create_commit(None, _author(), _author(), message, _tree(repository, root, files), parents)
    repository.create_tag(name, commit, ObjectType.COMMIT, _author(), message)
    return name


def _tree(repository: pygit2.Repository, root: Path, files: Iterable[str]) -> pygit2.Oid:
    index = pygit2.Index()
    if not repository.head_is_unborn:
        index.read_tree(repository.head.peel(pygit2.Tree))
    for name in files:
        if (root / name).is_file():
            index.add(_entry(repository, root, name))
    return index.write_tree(repository)


def _entry(repository: pygit2.Repository, root: Path, name: str) -> pygit2.IndexEntry:
    """Tags are meant to be pushed, so a remote's credentials are left out."""
    content = (root / name).read_bytes()
    if name == ".dvc/config":
        content = secrets.without_credentials(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    return pygit2.IndexEntry(name, repository.create_blob(content), FileMode.BLOB)


def _author() -> pygit2.Signature:
    return pygit2.Signature("Sightmill", "sightmill@localhost")
