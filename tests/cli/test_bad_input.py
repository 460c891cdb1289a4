"""Bad input gives one message, exits 2, loads no TensorFlow, and changes nothing."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import COLOURS, command, write_classes

from sightmill.core import ports
from sightmill.workspace.writer import writing

pytestmark = pytest.mark.slow


def refusal(*arguments, cwd, env=None):
    result = command("sightmill", *arguments, cwd=cwd, env={"PYTHONPROFILEIMPORTTIME": "1", **(env or {})}, check=False)
    lines = result.stderr.splitlines()
    assert result.returncode == 2
    assert result.stdout == ""
    assert not [line for line in lines if line.endswith(" tensorflow")]
    [message] = [line for line in lines if not line.startswith(("import time:", "Downloading"))]
    return message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "absent does not exist"),
        (["empty"], "no images"),
        (["single", "-S", "data.good_label=ok"], "no training image has that label"),
        (["images", "-S", "train.epoch=3"], "Did you mean train.epochs?"),
        (["images", "-S", "train.batch_size=0"], "from 2 to"),
        (["images", "-S", "model.weights=absent.safetensors"], "absent.safetensors"),
        (["images", "-S", "model.name=resnet51"], "Did you mean resnet50?"),
        (["images", "--network", "dino"], "--network is 'dino'"),
        (["images", "-S", "model.trainable=head"], "model.trainable=all"),
        (["images", "-S", "model.weights=version:9"], "no model yet"),
        (["images", "-S", "data.group_column=patient"], "no table gives an image a group"),
    ],
)
def test_run_refuses_before_making_a_workspace(tmp_path, images, arguments, message):
    (tmp_path / "empty").mkdir()
    write_classes(tmp_path / "single", 5, {"red": COLOURS["red"]})
    assert message in refusal("run", *arguments, "-w", "ws", cwd=tmp_path)
    assert not (tmp_path / "ws").exists()


def test_bad_override_leaves_params_as_they_were(workspace):
    before = workspace.params.read_bytes()
    refusal("run", "-S", "train.seed=5", "-S", "train.epochs=-1", cwd=workspace.root)
    assert workspace.params.read_bytes() == before


def test_weights_that_cannot_be_downloaded_name_the_alternative(tmp_path, images):
    class Missing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Missing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hub")}
        message = refusal("run", "images", "-w", "ws", "-S", "model.name=resnet50", cwd=tmp_path, env=env)
        hub.shutdown()
    assert "Could not download the resnet50 weights" in message
    assert "set model.weights" in message


@pytest.mark.parametrize(
    "arguments", [["models"], ["predict", "x.png"], ["promote", "1"], ["prune"], ["serve"], ["up"]]
)
def test_commands_outside_a_workspace_say_so(tmp_path, arguments):
    assert "not a Sightmill workspace" in refusal(*arguments, cwd=tmp_path)


def test_workspace_is_not_mistaken_for_a_dataset(workspace):
    assert "not a dataset" in refusal("check", ".", cwd=workspace.root)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["promote", "latest"], "not a version's number"),
        (["predict", ".", "--min-confidence", "90"], "from 0 to 1"),
        (["run", "--epochs", "3"], "-S train.epochs=3"),
        (["run", "--learning-rate=0.1"], "-S train.learning_rate=0.1"),
    ],
)
def test_mistaken_arguments_are_explained(workspace, arguments, message):
    assert message in refusal(*arguments, cwd=workspace.root)


@pytest.mark.parametrize(
    ("program", "option"), [("serve", "--port"), ("up", "--prefect-port"), ("up", "--mlflow-port")]
)
def test_port_that_is_taken_is_named(workspace, program, option):
    others = {"--prefect-port": ports.free(), "--mlflow-port": ports.free()} if program == "up" else {}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        options = [f"{name}={value}" for name, value in (others | {option: port}).items()]
        assert refusal(program, *options, cwd=workspace.root).endswith(
            f"Port {port} is taken. Stop what uses it, or choose another with {option}."
        )


def test_second_run_is_refused_while_the_first_holds_the_lock(workspace):
    with writing(workspace):
        for arguments in (["run"], ["stage", "ingest"]):
            assert "Another run" in refusal(*arguments, cwd=workspace.root)
