"""`sightmill up` and `sightmill serve`, as tests drive them."""

import base64
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from dotenv import dotenv_values
from ruamel.yaml import YAML
from support import BIN, background, command, read_until, request, wait_for

from sightmill.core import ports, private

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


@dataclass
class Up:
    process: Popen
    api: str
    said: str
    root: Path
    # Those with which Prefect's clients reach it.
    settings: dict[str, str]

    def with_login(self, address):
        """Unchanged, if the server is the user's own."""
        login = self.settings.get("PREFECT_API_AUTH_STRING")
        return address.replace("//", f"//{login}@", 1) if login else address

    def ask(self, path, body=None):
        # A busy database answers 503, and Prefect's own client then asks again.
        for _ in range(10):
            status, answer = request(self.with_login(f"{self.api}/{path}"), body)
            if status != 503:
                break
            time.sleep(2)
        assert status < 300, answer
        return answer

    def prefect(self, *arguments):
        """With no set-up."""
        return command("prefect", *arguments, cwd=self.root)

    def start(self, name, **parameters):
        deployment = self.ask(f"deployments/name/{name}")["id"]
        return self.ask(f"deployments/{deployment}/create_flow_run", {"parameters": parameters})["id"]

    def finish(self, run_id):
        wait_for(lambda: self.ask(f"flow_runs/{run_id}")["state_type"] in ENDED, self.process, 1)
        return self.ask(f"flow_runs/{run_id}")["state"]

    def run(self, name, **parameters):
        return self.finish(self.start(name, **parameters))

    def ended_runs(self):
        return self.ask(
            "flow_runs/filter", {"flow_runs": {"state": {"type": {"any_": ENDED}}}, "sort": "START_TIME_ASC"}
        )

    def of_run(self, kind, run_id):
        """Its task_runs or its artifacts."""
        return self.ask(f"{kind}/filter", {"flow_runs": {"id": {"any_": [run_id]}}})


@contextmanager
def up(workspace, env=None):
    port = ports.free()
    options = ["--prefect-port", port, "--mlflow-port", ports.free()]
    env = {"PREFECT_WORKER_QUERY_SECONDS": "2", "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10", **(env or {})}
    with background(BIN / "sightmill", "up", *options, cwd=workspace.root, env=env) as process:
        said = read_until(process, "Ctrl-C stops")
        settings = dotenv_values(workspace.root / ".env")
        yield Up(process, env.get("PREFECT_API_URL", f"http://127.0.0.1:{port}/api"), said, workspace.root, settings)


def schedule(workspace, cron):
    """None leaves `retrain/nightly` to be started by the test alone."""
    yaml, path = YAML(), workspace.root / "prefect.yaml"
    document = yaml.load(path)
    document["deployments"][1]["schedules"][0] |= {"cron": cron or "0 2 * * *", "active": bool(cron)}
    yaml.dump(document, path)


@contextmanager
def serving(workspace, env=None):
    """Yields the address to post to, with its token."""
    port, token = ports.free(), private.new_secret()
    env = {"SIGHTMILL_TOKEN": token, **(env or {})}
    # Neither the server nor its helpers may import from the folder that it is started in.
    (folder := workspace.root.with_name("started-here")).mkdir(exist_ok=True)
    (folder / "pickle.py").write_text("raise SystemExit")
    with background(BIN / "sightmill", "serve", "--port", port, "-w", workspace.root, cwd=folder, env=env) as process:
        assert token not in read_until(process, "Ctrl-C stops")
        assert request(f"http://127.0.0.1:{port}/invocations", {"inputs": []})[0] == 401
        yield f"http://any:{token}@127.0.0.1:{port}/invocations"


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def classify(url, path):
    status, answer = request(url, {"inputs": {"image": [encoded(path)]}})
    assert status == 200, answer
    return answer["predictions"][0]
