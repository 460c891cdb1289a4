import asyncio
import gc
import io
import os
import shutil
import tarfile
import threading
from contextlib import ExitStack, redirect_stderr
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pygit2
import pytest
import synthetic
from filelock import FileLock
from forks import server as fork_server
from forks.sitecustomize import VARIABLE as FORKS
from playwright.sync_api import sync_playwright
from samples import SAMPLES
from support import SHARED, command, copy_workspace, make_workspace, run_stages, set_params, write_classes

from sightmill.evaluation import calibration
from sightmill.registry import location
from sightmill.registry.store import Store
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import open_store

SLOW_FIXTURES = {"_preprocessed", "_one_version", "learned", "analysed", "empty_prefect", "old", "warm", "page"}


def pytest_configure(config):
    # One for all of pytest's workers, which inherit the variable.
    if FORKS not in os.environ:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        stack.enter_context(fork_server.running())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # All the libraries are imported by now, and each collection would look through them again.
    gc.freeze()
    gc.set_threshold(50_000)
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _own_services(tmp_path_factory):
    """Tests never write to servers that the developer's shell points at."""
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "PREFECT_API_URL", "TF_CONFIG", "DVC_ROOT"):
        os.environ.pop(name, None)
    # Prefect's command line would otherwise read and write the developer's own profile.
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))
    # Not a folder, so that no workspace takes features from another unless a test asks for it.
    os.environ["XDG_STATE_HOME"] = os.devnull


@pytest.fixture(autouse=True)
def _cold(request, monkeypatch):
    marks = {mark.name for mark in request.node.iter_markers()}
    # The quick tests start too few commands to repay the imports.
    if marks & {"cold", "soak"} or "slow" not in marks or "no_identity" in request.fixturenames:
        monkeypatch.setenv(FORKS, "")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """The path of a file in ../shared/data, or of an archive's unpacked contents. Skips if it is absent."""
    unpacked = {}

    def fetch(name):
        path = SHARED / name
        if not path.exists():
            pytest.skip(f"../shared/data/{name} is not beside this checkout")
        if ".tar" not in name:
            return path
        if name not in unpacked:
            unpacked[name] = tmp_path_factory.mktemp("shared")
            with tarfile.open(path) as archive:
                archive.extractall(unpacked[name], filter="data")
        return unpacked[name]

    return fetch


@pytest.fixture
def images(tmp_path):
    return write_classes(tmp_path / "images")


@pytest.fixture
def workspace(tmp_path, images):
    return make_workspace(tmp_path / "ws", images)


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """The folder that `build` fills. Whichever of pytest's workers asks first builds it for all."""
    top = tmp_path_factory.getbasetemp()
    top = top.parent if "PYTEST_XDIST_WORKER" in os.environ else top

    def fetch(name, build):
        with FileLock(top / f"{name}.lock"):
            if not (top / f"{name}.done").exists():
                shutil.rmtree(top / name, ignore_errors=True)
                build(top / name)
                (top / f"{name}.done").touch()
        return top / name

    return fetch


@pytest.fixture(scope="session")
def empty_store(built_once):
    """For a workspace that has no MLflow database yet, since making one takes seconds."""
    database = location.database(built_once("store", lambda folder: Store(folder, "classifier", folder)))
    return lambda workspace: shutil.copy(database, workspace.store) and workspace


@pytest.fixture(scope="session")
def empty_prefect(built_once):
    """The same for Prefect's database, whose migrations take as long."""

    def build(folder):
        folder.mkdir()
        command("prefect", "server", "database", "upgrade", "--yes", env={"PREFECT_HOME": str(folder)})

    home = built_once("prefect-home", build)
    return lambda workspace: shutil.copytree(home, workspace.prefect) and workspace


@pytest.fixture(scope="session")
def _preprocessed(built_once, empty_store):
    def build(folder):
        run_stages(empty_store(make_workspace(folder / "ws", write_classes(folder / "images"))), last="preprocess")

    return built_once("preprocessed", build)


@pytest.fixture
def prepared(_preprocessed, tmp_path):
    """A workspace that is ready for its train stage."""
    return copy_workspace(_preprocessed / "ws", tmp_path / "prepared")


@pytest.fixture(scope="session")
def trained(built_once, _preprocessed, tmp_path_factory):
    """A workspace with a champion. Tests must leave it as they found it."""

    def build(folder):
        shutil.copytree(_preprocessed / "images", folder / "images")
        run_stages(copy_workspace(_preprocessed / "ws", folder / "wörk space"), "train")

    own = shutil.copytree(built_once("trained", build), tmp_path_factory.mktemp("trained") / "all", symlinks=True)
    open_store(workspace := Workspace.at(own / "wörk space"))
    return workspace


@pytest.fixture(scope="session")
def recalling(built_once, trained):
    """As `trained`, with a second version that has a recall class. Tests must not change it."""

    def build(folder):
        workspace = copy_workspace(trained.root, folder)
        set_params(workspace, {"export.recall_class": "blue", "export.target_recall": 0.99})
        with pytest.MonkeyPatch.context() as patch, redirect_stderr(said := io.StringIO()):
            # Three clear images would set a threshold so high that it never decides anything.
            fit = calibration.threshold
            patch.setattr(calibration, "threshold", lambda *given: fit(*given) / 10)
            run_stages(workspace, "export")
        (folder / "said.txt").write_text(said.getvalue())

    return Workspace.at(built_once("recalling", build))


@pytest.fixture
def learned(built_once, empty_store, tmp_path):
    """Makes a copy of a workspace whose champion was trained on a task's sample."""

    def copy(task):
        def build(folder):
            workspace = make_workspace(folder / "ws", SAMPLES[task].write(folder / "images"), SAMPLES[task].settings)
            run_stages(empty_store(workspace), charts=True)

        return copy_workspace(built_once(task.name, build) / "ws", tmp_path / "ws")

    return copy


@pytest.fixture(scope="session")
def warm():
    """For a `cold` test: the variable that makes one of its commands a fork all the same."""
    return {FORKS: os.environ[FORKS]}


@pytest.fixture(scope="session")
def _one_version(built_once, empty_store):
    def build(folder):
        write_classes(folder / "images/train", 10)
        write_classes(folder / "images/test", 20, prefix="t")
        synthetic.run(empty_store(make_workspace(folder / "ws", folder / "images")))

    return built_once("one", build)


@pytest.fixture
def registered(_one_version, tmp_path):
    """A workspace whose champion is a synthetic model, with enough test images for the gate to compare."""
    workspace = copy_workspace(_one_version / "ws", tmp_path / "ws")
    set_params(workspace, {"data.path": str(shutil.copytree(_one_version / "images", tmp_path / "images"))})
    # A copy has its paths corrected when it is first opened.
    open_store(workspace)
    return workspace


@pytest.fixture(scope="session")
def two_versions(built_once, _one_version, tmp_path_factory):
    """Makes a copy of a workspace with two synthetic versions, of which the first is the champion."""

    def build(folder):
        set_params(workspace := copy_workspace(_one_version / "ws", folder / "ws"), {"gate.manual_approval": True})
        synthetic.run(workspace, temperature=2)

    return lambda: copy_workspace(built_once("two", build) / "ws", tmp_path_factory.mktemp("two") / "ws")


@pytest.fixture
def copied(trained, tmp_path):
    """A copy of that workspace, with a copy of its images, for a test to change."""
    workspace = copy_workspace(trained.root, tmp_path / "copied")
    set_params(workspace, {"data.path": str(shutil.copytree(trained.root.parent / "images", tmp_path / "images"))})
    return workspace


@pytest.fixture
def mock_server():
    """Starts a server on loopback and gives its address. `answer` maps a request to a status, headers and a body."""

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, body = answer(self)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

            do_GET = do_HEAD = do_POST = do_PATCH = do_CONNECT = respond

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    with ExitStack() as stack:
        yield start


@pytest.fixture
def proxy(mock_server):
    """The variables that name a proxy which forwards nothing. The test fails if anything asks it."""
    asked = []
    address = mock_server(lambda request: asked.append(request.requestline) or (502, {}, b""))
    yield {"http_proxy": address, "https_proxy": address, "no_proxy": "", "NO_PROXY": ""}
    assert asked == []


@pytest.fixture(scope="session")
def _browser():
    """With Playwright's event loop, which is marked as running only while a test has a page.

    Prefect's calls would otherwise take every later test for asynchronous code.
    """
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser, loop = playwright.chromium.launch(executable_path=program, args=arguments), asyncio.get_running_loop()
        yield browser, loop
        asyncio._set_running_loop(loop)
        browser.close()


@pytest.fixture
def page(_browser):
    """A page in Chromium, with nothing left from another test, which can reach only this machine."""
    browser, loop = _browser
    asyncio._set_running_loop(loop)
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(120_000)
    yield page
    page.context.close()
    asyncio._set_running_loop(None)


@pytest.fixture
def no_identity(tmp_path, monkeypatch):
    """Git knows no user's name, in this process or in those that it starts. Returns the global config file."""
    level, home = pygit2.enums.ConfigLevel.GLOBAL, tmp_path / "home"
    home.mkdir()
    for name in [name for name in os.environ if name.startswith(("GIT_AUTHOR", "GIT_COMMITTER"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    before, pygit2.settings.search_path[level] = pygit2.settings.search_path[level], str(home)
    yield home / ".gitconfig"
    pygit2.settings.search_path[level] = before
