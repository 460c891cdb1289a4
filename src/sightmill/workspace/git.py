"""What a workspace needs of git. It uses libgit2, so it needs no git program."""

import getpass
import platform
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shlex import quote

import pygit2
from pygit2.enums import ConfigLevel, FileMode, ObjectType, ReferenceFilter, RepositoryOpenFlag

from sightmill.core import InputError, secrets
from sightmill.core.errors import DamagedFile


def start(root: Path, files: Iterable[str]) -> None:
    """Give `root` a repository and a first commit, which `dvc exp` needs. Existing history is left alone."""
    if not (root / ".git").exists():
        with _explained(root):
            pygit2.init_repository(root, initial_head="main")
    with _opened(root) as repository:
        _provide_identity(repository)
        try:
            repository.index.read()
        except pygit2.GitError:
            # DVC would stumble on it later, without naming it.
            raise DamagedFile(f"{root / '.git/index'} is damaged. Delete it, and run `git reset`.") from None
        if repository.head_is_unborn:
            for name in files:
                repository.index.add(_entry(repository, root, name))
            repository.index.write()
            tree = _tree(repository, root, files)
            repository.create_commit("HEAD", _author(), _author(), "Start a Sightmill workspace", tree, [])


def head(root: Path) -> str | None:
    if not (root / ".git").exists():
        return None
    with _opened(root) as repository:
        return None if repository.head_is_unborn else str(repository.head.target)


def branch(root: Path) -> str | None:
    """The one that is checked out."""
    with _opened(root) as repository:
        return None if repository.head_is_detached or repository.head_is_unborn else repository.head.shorthand


def remote(root: Path) -> str | None:
    """origin, or else the first."""
    with _opened(root) as repository:
        return min(map(str, repository.remotes.names()), key=lambda name: (name != "origin", name), default=None)


def remote_address(root: Path) -> str | None:
    with _opened(root) as repository:
        return (name := remote(root)) and secrets.without_passwords(str(repository.remotes[name].url))


def target(root: Path, reference: str) -> str | None:
    with _opened(root) as repository:
        return str(found.target) if (found := repository.references.get(reference)) is not None else None


def point(root: Path, reference: str, commit: str) -> None:
    with _opened(root) as repository:
        repository.references.create(reference, commit, force=True)


def common_ancestor(root: Path, one: str, other: str) -> str | None:
    with _opened(root) as repository:
        return str(found) if (found := repository.merge_base(one, other)) else None


def read(root: Path, commit: str, name: str) -> bytes | None:
    with _opened(root) as repository:
        return tree[name].read_raw() if name in (tree := repository[commit].peel(pygit2.Tree)) else None


def commit_file(root: Path, name: str, content: bytes, parents: list[str], message: str) -> str:
    """A commit of that one file, on no branch."""
    with _opened(root) as repository:
        (tree := repository.TreeBuilder()).insert(name, repository.create_blob(content), FileMode.BLOB)
        return str(repository.create_commit(None, _author(), _author(), message, tree.write(), list(parents)))


def version_tags(root: Path) -> dict[str, str]:
    """Each one's message, by its name."""
    with _opened(root) as repository:
        found = (repository.get(reference.target) for reference in repository.references.iterator(ReferenceFilter.TAGS))
        own = (tag for tag in found if isinstance(tag, pygit2.Tag) and tag.tagger.email == _author().email)
        return dict(sorted((tag.name, tag.message) for tag in own))


def tagged_commits(root: Path) -> dict[str, str]:
    """What each tag leads to."""
    with _opened(root) as repository:
        references = repository.references.iterator(ReferenceFilter.TAGS)
        return {reference.name.removeprefix("refs/tags/"): str(reference.peel(None).id) for reference in references}


def tag_again(root: Path, tag: str, name: str) -> None:
    """Give a tag's commit a second name."""
    with _opened(root) as repository:
        commit = repository.references[f"refs/tags/{tag}"].peel(pygit2.Commit)
        repository.references.create(f"refs/tags/{_possible(repository, name)}", commit.id)


def read_everywhere(root: Path, name: str) -> dict[str, bytes]:
    """A file's content at each branch, tag and experiment that has it, by the reference's full name."""
    trees = {}
    with _opened(root) as repository:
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
    with _opened(root) as repository:
        wanted, attempt = (name := _possible(repository, name)), 1
        while (taken := repository.references.get(f"refs/tags/{name}")) is not None:
            if taken.peel(pygit2.Commit).message.endswith(message.splitlines()[-1]):
                return name
            attempt += 1
            name = f"{wanted}.{attempt}"
        parents = [] if repository.head_is_unborn else [repository.head.target]
        commit = repository.create_commit(None, _author(), _author(), message, _tree(repository, root, files), parents)
        repository.create_tag(name, commit, ObjectType.COMMIT, _author(), message)
        return name


@contextmanager
def _opened(root: Path) -> Iterator[pygit2.Repository]:
    with _explained(root):
        yield pygit2.Repository(str(root), RepositoryOpenFlag.NO_SEARCH)


@contextmanager
def _explained(root: Path) -> Iterator[None]:
    try:
        yield
    except (pygit2.GitError, OSError, KeyError, ValueError) as error:
        if "not owned by current user" in (said := " ".join(str(error).split())):
            raise InputError(
                f"{root} belongs to another user, so git will not open it. Run as that user, or allow it with "
                f"`git config --global --add safe.directory {quote(str(root))}`."
            ) from None
        if re.search(r"\block(ed)?\b", said) and (lock := next((root / ".git").rglob("*.lock"), None)):
            raise InputError(f"{lock} is in the way. If no git command is running here, delete it.") from None
        if isinstance(error, OSError) and not isinstance(error, pygit2.GitError) and "parse" not in said:
            raise
        raise InputError(
            f"{root / '.git'} is damaged ({said}). Restore it from a backup or a clone; `git fsck` says more."
        ) from None


def _possible(repository: pygit2.Repository, name: str) -> str:
    """Git cannot have both a tag `a` and a tag `a/b`."""
    return name.replace("/", "-") if f"refs/tags/{name.partition('/')[0]}" in repository.references else name


def _provide_identity(repository: pygit2.Repository) -> None:
    """`dvc exp run` needs one. The stand-in goes again when the user has set their own, which it would hide."""
    config, user = repository.config, getpass.getuser()
    for part, value in (("name", user), ("email", f"{user}@{platform.node()}")):
        key, marker = f"user.{part}", f"sightmill.stand-in-{part}"
        if not (levels := [entry.level for entry in config if entry.name == key]):
            config[key] = config[marker] = value
        elif marker in config and min(levels) < ConfigLevel.LOCAL:
            if config[key] == config[marker]:
                del config[key]
            del config[marker]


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
