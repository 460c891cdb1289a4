"""Keep the summaries' links to MLflow working, though its UI may have another port each time that it starts."""

import re
from collections.abc import Callable, Iterator

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.objects import Artifact

_LINK = re.compile(r"\[MLflow run\]\((?P<ui>http://127\.0\.0\.1:\d+)/#/experiments/\w+/runs/(?P<run>\w+)")


def point_at(ui: str, has_run: Callable[[str], object]) -> None:
    """A summary of a run that this MLflow does not have, such as another workspace's, is left alone."""
    with get_client(sync_client=True) as client:
        for summary in list(_summaries(client)):
            text = str(summary.data)
            if (link := _LINK.search(text)) and link["ui"] != ui and has_run(link["run"]):
                moved = text[: link.start("ui")] + ui + text[link.end("ui") :]
                client.update_artifact(summary.id, ArtifactUpdate(data=moved))


def _summaries(client: SyncPrefectClient) -> Iterator[Artifact]:
    wanted, offset = ArtifactFilter.model_validate({"key": {"any_": ["summary"]}}), 0
    while page := client.read_artifacts(artifact_filter=wanted, offset=offset):
        yield from page
        offset += len(page)
