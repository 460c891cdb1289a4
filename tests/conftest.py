import os
import shutil
import tarfile

import pytest
from playwright.sync_api import sync_playwright
from support import SHARED, make_workspace, run_stages, set_params, write_classes

from sightmill.core.workspace import Workspace


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "trained" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _own_services(tmp_path_factory):
    """Tests never write to servers that the developer's shell points at."""
    for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL", "TF_CONFIG", "DVC_ROOT"):
        os.environ.pop(name, None)
    # Prefect's command line would otherwise read and write the developer's own profile.
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))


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
def _preprocessed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preprocessed")
    workspace = make_workspace(folder / "ws", write_classes(folder / "images"))
    run_stages(workspace, last="preprocess")
    return workspace


@pytest.fixture
def prepared(_preprocessed, tmp_path):
    """A workspace that is ready for its train stage."""
    return Workspace.at(shutil.copytree(_preprocessed.root, tmp_path / "prepared", symlinks=True))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A workspace with a champion. Tests must leave it as they found it."""
    folder = tmp_path_factory.mktemp("trained")
    workspace = make_workspace(folder / "wörk space", write_classes(folder / "images"))
    run_stages(workspace)
    return workspace


@pytest.fixture
def copied(trained, tmp_path):
    """A copy of that workspace, with a copy of its images, for a test to change."""
    workspace = Workspace.at(shutil.copytree(trained.root, tmp_path / "copied", symlinks=True))
    set_params(workspace, {"data.path": str(shutil.copytree(trained.root.parent / "images", tmp_path / "images"))})
    return workspace


@pytest.fixture
def page():
    """A page in Chromium, which can reach only this machine."""
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program, args=arguments)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        yield page
        browser.close()
