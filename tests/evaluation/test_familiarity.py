import numpy as np

from sightmill.artifacts.reference import Sample
from sightmill.evaluation import familiarity
from sightmill.training.embeddings import sample


def test_sample_is_bounded_and_has_all_of_a_rare_class():
    chosen = sample({"common": [f"c{number}" for number in range(5000)], "rare": ["r0", "r1", "r2"]}, 100)
    assert len(chosen) == 100
    assert {"r0", "r1", "r2"} < set(chosen)


def test_rule_flags_few_new_images_of_the_same_kind_and_nearly_all_others():
    def draw(count, centres):
        rows = centres[generator.integers(len(centres), size=count)] + generator.normal(0, 8, (count, 64))
        return Sample(list(map(str, range(count))), rows.round().astype(np.int8))

    def flagged(images, confidence):
        cosines = (images.directions @ training.directions.T).max(1)
        return np.mean(cosines * np.minimum(1, confidence / rule.sure) < rule.least)

    generator = np.random.default_rng(0)
    own, other = generator.normal(0, 15, (2, 5, 64))
    training, validation = draw(500, own), draw(60, own)
    rule = familiarity.fit(training, validation, dict(zip(validation.digests, generator.beta(20, 1, 60), strict=True)))
    assert flagged(draw(1000, own), generator.beta(20, 1, 1000)) < 0.03
    assert flagged(draw(200, other), 0.999) == 1
    assert flagged(draw(200, own), 0.3) == 1
