"""Tell people how a flow run ended: a summary in Prefect's UI, and a notification if they asked for one."""

import re
from contextlib import AbstractContextManager

from prefect import get_run_logger, runtime
from prefect.artifacts import create_markdown_artifact
from prefect.blocks.abstract import NotificationError
from prefect.blocks.core import Block
from prefect.blocks.notifications import NotificationBlock
from pydantic import Secret, SecretStr

from sightmill.artifacts import Verdict
from sightmill.core import progress, secrets
from sightmill.core.errors import InputError, cause_of, explain
from sightmill.core.params import file as params_file
from sightmill.services import addresses
from sightmill.workspace.layout import Workspace


class Reporter(AbstractContextManager["Reporter"]):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._block = workspace, _block_name(workspace)
        self.headline = ""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            cause = str(explain(error))
            self.notify("The run failed", cause)
            create_markdown_artifact(f"## The run failed\n\n{as_text(cause)}", "summary")

    def begin(self) -> None:
        """Call it once this run has the workspace, with its own params in place."""
        self._block = _block_name(self._workspace)

    def publish(self) -> Verdict:
        workspace = self._workspace
        verdict = Verdict.read(workspace.verdict)
        self.headline, details = headline(verdict), _details(verdict)
        link = addresses.mlflow_page(addresses.mlflow_ui(workspace), verdict.experiment_id, verdict.run_id)
        get_run_logger().info("%s", self.headline)
        summary = [f"## {self.headline}", "\n".join(f"- {as_text(line)}" for line in details), f"[MLflow run]({link})"]
        create_markdown_artifact("\n\n".join(summary), "summary", self.headline)
        if verdict.new:
            self.notify(self.headline, "\n".join([*details, link]))
        return verdict

    def notify(self, subject: str, body: str) -> bool:
        """Whether it was sent. If not, that is no reason to fail, or to hide the failure that it was about."""
        if not self._block:
            return False
        block = None
        try:
            block = Block.load(self._block)
            if not isinstance(block, NotificationBlock):
                raise TypeError("it is not a notification block")
            with block.raise_on_failure():
                title = f"{self._workspace.root.name}: {subject}"
                _ = block.notify(f"{subject} (flow run {runtime.flow_run.name})\n{body}", title)
        except Exception as error:
            warning = f"Could not notify through notify.block {self._block}: {why_not_sent(error, block)}"
            get_run_logger().warning("%s", warning)
            progress.heading(warning)
            return False
        return True


def headline(verdict: Verdict) -> str:
    if verdict.new:
        return f"Version {verdict.version}: {verdict.outcome}"
    if verdict.scored_again:
        return f"Version {verdict.version} was scored again, and nothing was trained"
    return f"Nothing changed since version {verdict.version}, so nothing was trained"


def _details(verdict: Verdict) -> list[str]:
    classes = verdict.classes and str(verdict.classes) and f"Classes: {verdict.classes}"
    parts = [classes, verdict.reason, verdict.comparison, verdict.drift] if verdict.new else []
    if verdict.champion != verdict.version:
        parts.append(f"The champion is version {verdict.champion}" if verdict.champion else "There is no champion")
    return [str(part) for part in parts if part]


def why_not_sent(error: Exception, block: object) -> str:
    """Without the block's secrets. Blocks such as Slack's give the cause in a log, and not in the message."""
    if isinstance(error, NotificationError):
        lines = [line for line in error.log.splitlines() if not line.startswith(("[DEBUG]", "[INFO]", "[TRACE]"))]
        error = Exception(" ".join(re.sub(r"^\[\w+\]: ", "", line) for line in lines) or "the service refused it")
    fields = getattr(block, "__dict__", {}).values()
    held = [field.get_secret_value() for field in fields if isinstance(field, SecretStr | Secret)]
    values = [str(value) for secret in held for value in (secret.values() if isinstance(secret, dict) else [secret])]
    return cause_of(Exception(secrets.without_values(secrets.hosts_only(str(error)), values))) or type(error).__name__


def as_text(text: str) -> str:
    """For Markdown, in which a class or file name must not become a link, a picture or HTML."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def _block_name(workspace: Workspace) -> str | None:
    """Read without checking the other params, since a mistake in one of those is a failure to tell of."""
    try:
        return params_file.load_part(workspace.params, "notify.block").notify.block
    except InputError:
        return None
