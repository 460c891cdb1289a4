"""The versions as `sightmill models` lists them."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter

from sightmill.registry import champions
from sightmill.registry.store import Store


@dataclass(frozen=True, kw_only=True)
class Version:
    """The fields that have a default come from its tags."""

    version: int
    accuracy: float | None = None
    champion: bool
    # Scored on the same test images, labels and grades as the champion (or, with none, the latest version).
    comparable: bool
    balanced_accuracy: float | None = None
    mean_average_precision: float | None = None
    false_alarms: float | None = None
    recall: float | None = None
    auroc: float | None = None
    mean_grade_error: float | None = None
    within_one_grade: float | None = None
    quadratic_kappa: float | None = None
    examples: int | None = None
    network: str | None = None
    verdict: str | None = None
    reason: str | None = None
    promotions: list[champions.Promotion]
    pruned: bool = False
    created: int
    run_id: str
    git_tag: str | None = None


def versions(store: Store) -> list[Version]:
    champion, found = store.champion(), store.model_versions()
    standard = found[champion or max(found)].tags if found else {}

    def is_comparable(tags: Mapping[str, str]) -> bool:
        orders = {each["label_order"] for each in (tags, standard) if "label_order" in each}
        return tags.get("test_set") == standard.get("test_set") and len(orders) < 2

    rows = [
        v.tags
        | {"version": number, "champion": number == champion, "comparable": is_comparable(v.tags)}
        | {"promotions": champions.promotions(v), "created": v.creation_timestamp // 1000, "run_id": v.run_id}
        # Format 1 kept the gate's verdict after an approval.
        | (
            {"verdict": champions.APPROVED}
            if v.tags.get("verdict") == "needs approval" and champions.promotions(v)
            else {}
        )
        for number, v in found.items()
    ]
    return TypeAdapter(list[Version]).validate_python(rows)
