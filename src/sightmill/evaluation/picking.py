"""Order unlabelled images by how much a label would tell."""

from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest

from sightmill.artifacts import Card
from sightmill.evaluation import labelling
from sightmill.inference.classifier import Scores, is_familiar, rule_of

# With a greater lead over the runner-up, an answer is not called unsure.
_SURE_LEAD = 0.6


def order(scores: Mapping[str, Scores], card: Card) -> Iterator[str]:
    """The unsure, by the smallest lead over the runner-up, take turns with the unfamiliar, the strangest first."""
    kind, rule = labelling.of(card.multi_label), rule_of(vars(card))
    unsure = sorted(scores, key=lambda digest: (kind.closest_call(scores[digest].probabilities, rule)[0], digest))
    strange = [digest for digest in unsure if is_familiar(scores[digest].familiarity, card.familiar_from) is False]
    strange.sort(key=lambda digest: scores[digest].familiarity or 0)
    return filter(None, dict.fromkeys(chain.from_iterable(zip_longest(unsure, strange))))


def reason(scores: Scores, card: Card) -> str:
    lead, other = labelling.of(card.multi_label).closest_call(scores.probabilities, rule_of(vars(card)))
    reasons = [
        *["unfamiliar"] * (is_familiar(scores.familiarity, card.familiar_from) is False),
        *[f"unsure, {other}"] * (lead < _SURE_LEAD),
    ]
    return " and ".join(reasons) or "the least sure of the rest"
