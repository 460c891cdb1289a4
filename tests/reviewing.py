"""The review page's server, as its page calls it."""

import re
import shlex
from contextlib import contextmanager
from copy import copy
from pathlib import Path

from starlette.testclient import TestClient
from support import BIN, COLOURS, background, read_until, run_stages, write_image

from sightmill.artifacts import Examples, Findings, Pick
from sightmill.core import ports, storage
from sightmill.review import server
from sightmill.review.desk import Desk
from sightmill.review.grid import Grid
from sightmill.workspace.source import journal_of


class Tab:
    def __init__(self, workspace, *paths):
        self.desk = Desk(workspace, list(paths))
        self.login = server.login_for(self.desk, has_guests=True)
        self.grid = Grid(self.desk)
        app = server.application(self.desk, self.grid, self.login)
        self.client = TestClient(app, base_url="http://127.0.0.1:5002")
        self.client.auth = ("", self.login.secret)

    def colleague(self, name):
        """Another person's, on the same server."""
        other = copy(self)
        other.client = TestClient(self.client.app, base_url=str(self.client.base_url))
        other.client.auth = (name, self.login.guests_link("").partition("#")[2])
        return other

    def next(self, pile="new", passed=()):
        return self.client.post("/next", json={"pile": pile, "passed": list(passed)}).json()

    def all(self, pile="new"):
        items = []
        while item := self.next(pile, [item["digest"] for item in items]):
            items.append(item)
        return items

    def send(self, item, label, insist=False):
        return self.client.post("/decide", json={"choices": [{"item": item, "label": label}], "insist": insist})

    def decide(self, item, label, insist=False):
        response = self.send(item, label, insist)
        assert response.status_code == 200, response.text
        return response.json()[0]

    def undo(self, saved):
        return self.client.post("/undo", json={"items": [saved]})


@contextmanager
def browsing(page, *arguments, port=None, opens=True):
    """`sightmill review` with its page open, which must raise no error."""
    port, errors = port or ports.free(), []
    page.on("pageerror", lambda error: errors.append(error))
    with background(BIN / "sightmill", "review", *arguments, "--port", port, cwd=None) as process:
        found = links(read_until(process, "Ctrl-C stops"))
        if opens:
            log_in(page, found[0])
            settle(page)
        yield found
    assert errors == []


def links(said):
    """Those in the file that a server's output names."""
    [file] = shlex.split(re.search("To see how to log in: cat (.*)", said)[1])
    return re.findall(r"http://\S+/sign-in\S+", Path(file).read_text())


def log_in(page, link):
    page.goto(link, wait_until="commit")
    page.wait_for_url(lambda url: "/sign-in" not in url)


def settle(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def label(workspace, file, name):
    """Decide one file. Returns a function that undoes it."""
    tab = Tab(workspace, file)
    saved = tab.decide(tab.next(), name)
    return lambda: tab.undo(saved).raise_for_status()


def new_image(tmp_path, name, colour="red"):
    return write_image(tmp_path / "new" / name, COLOURS[colour])


def pick(workspace, files):
    top = [("red", 0.6), ("blue", 0.3)]
    journal_of(workspace).add_picks(
        1, [Pick(file.as_uri(), storage.file_digest(file), "unsure", top) for file in files]
    )


def converted(workspace):
    """Each image's label and split after a run, by digest."""
    run_stages(workspace, last="convert")
    return used(workspace)


def used(workspace):
    return {example.digest: (example.label, example.split) for example in Examples.read(workspace.examples).examples}


def warnings(workspace):
    return " ".join(Findings.read(workspace.findings).warnings)
