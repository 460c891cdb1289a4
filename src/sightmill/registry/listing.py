"""The versions as `sightmill models` lists them."""

from dataclasses import dataclass

from mlflow.entities.model_registry import ModelVersion

from sightmill.registry import champions
from sightmill.registry.store import Store


@dataclass(frozen=True)
class Version:
    version: int
    accuracy: float | None
    champion: bool
    # Scored on the same test images, with the same labels, as the champion (or, with none, the latest version).
    comparable: bool
    balanced_accuracy: float | None
    examples: int | None
    network: str | None
    verdict: str | None
    reason: str | None
    promotions: list[champions.Promotion]
    pruned: bool
    created: int
    run_id: str
    git_tag: str | None


def versions(store: Store) -> list[Version]:
    champion, found = store.champion(), store.model_versions()
    standard = found[champion or max(found)].tags.get("test_set") if found else None
    return [_describe(version, champion, standard) for version in found.values()]


def _describe(version: ModelVersion, champion: int | None, standard: str | None) -> Version:
    tags = version.tags
    return Version(
        version=int(version.version),
        accuracy=float(tags["accuracy"]) if "accuracy" in tags else None,
        champion=int(version.version) == champion,
        comparable=tags.get("test_set") == standard,
        balanced_accuracy=float(tags["balanced_accuracy"]) if "balanced_accuracy" in tags else None,
        examples=int(tags["examples"]) if "examples" in tags else None,
        network=tags.get("network"),
        verdict=tags.get("verdict"),
        reason=tags.get("reason"),
        promotions=champions.promotions(version),
        pruned="pruned" in tags,
        created=version.creation_timestamp // 1000,
        run_id=version.run_id,
        git_tag=tags.get("git_tag"),
    )
