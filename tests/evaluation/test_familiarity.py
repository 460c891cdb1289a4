import numpy as np

from sightmill.artifacts.reference import Sample
from sightmill.evaluation import familiarity
from sightmill.training.embeddings import sample


def test_sample_is_bounded_and_has_all_of_a_rare_class():
    chosen = sample({"common": [f"c{number}" for number in range(5000)], "rare": ["r0", "r1", "r2"]}, 100)
    assert len(chosen) == 100
    assert {"r0", "r1", "r2"} < set(chosen)


def test_rule_flags_few_new_images_of_the_same_kind_and_nearly_all_others():
    def draw(count, centres, sure=6):
        """The images of a class vary widely in eight directions, which is where the cosine looks most."""
        labels = generator.integers(len(centres), size=count)
        rows = (centres[labels] + generator.normal(0, [30] * 8 + [2] * 56, (count, 64))).astype(np.float32)
        logits = np.eye(5)[labels] * sure + generator.normal(0, 1, (count, 5))
        return Sample(np.arange(count).astype(str), rows, np.full((count, 2), 0.3)), labels, logits

    def flagged(images, _, logits):
        return np.mean(
            rule.familiarity(rule.embeddings.cosines(images.embeddings), images.embeddings, logits) < rule.least
        )

    generator = np.random.default_rng(0)
    own, other = generator.normal(0, 4, (2, 5, 64))
    known, labels, logits = draw(500, own)
    unseen = {digest: familiarity.Unseen(logits[int(digest)], int(digest) % 5) for digest in known.digests}
    rule = familiarity.fit(known, np.ones(500, bool), dict(zip(known.digests, map(str, labels), strict=True)), unseen)
    assert flagged(*draw(1000, own)) < 0.04
    assert flagged(*draw(200, other)) > 0.95
    # Torn between two classes that it knows.
    images, labels, logits = draw(200, own)
    assert flagged(images, labels, logits + 6 * np.eye(5)[(labels + 1) % 5]) < 0.3
