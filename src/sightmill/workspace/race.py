"""Choose the recipe by trying a few on a sample of the training images, and write the winner into params.yaml.

It runs before the stages, in a process of its own. The features that it makes stay in the cache for them.
"""

import math
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sightmill.artifacts import Analysis, Example, Examples, by_class
from sightmill.core import InputError, processes, progress, terminal
from sightmill.core.params import file as params_file
from sightmill.core.params.schema import Params
from sightmill.data import records
from sightmill.data.examples import Table
from sightmill.data.pixels import PixelCache, upright_size
from sightmill.evaluation import racing
from sightmill.evaluation.racing import Recipe, Trial
from sightmill.networks import catalogue
from sightmill.networks.weight_files import read_start
from sightmill.training import devices, embeddings, features, folds, task
from sightmill.training.plan import Plan
from sightmill.workspace import dataset, weights
from sightmill.workspace.layout import Workspace

# A class has at least _OF_A_CLASS images in the sample, if that takes no more than twice _SAMPLE.
_SAMPLE, _OF_A_CLASS = 300, 8
_FEWEST, _STEPS, _FOLDS = 40, 250, 5


def run(workspace: Workspace) -> None:
    params = params_file.load(workspace.params)
    with dataset.today(workspace, params) as table:
        if table.findings.errors:
            # `convert` reports them, and the race waits until they are mended.
            return
        sample, chosen = _sample(table), {}
        if obstacle := _obstacle(table, sample, params):
            progress.note(f"The settings stay as they are, since {obstacle}")
        else:
            recipe = _winner(workspace, params, table, sample)
            chosen = {"image.height": recipe.height, "image.width": recipe.width, "train.crop": recipe.crop}
    params_file.write(workspace.params, chosen | {"race.choose": []})


def _obstacle(table: Table, sample: Sequence[Example], params: Params) -> str | None:
    if params.model.trainable != "head" or weights.version_of(params.model):
        return "only a head that is trained alone, on published weights, is quick enough to race"
    if not task.of([], table.index.task).cross_validates:
        return "only a classifier with one label an image is cross-validated"
    return f"there are under {_FEWEST} training images to race on" if len(sample) < _FEWEST else None


def _sample(table: Table) -> list[Example]:
    """The classes take turns, so that a rare one is whole."""
    # Picked images are harder than most, and are used only where every label is from review.
    usable = (e for e in table.examples if e.split != "test" and not (e.picked and table.index.files))
    known = {example.digest: replace(example, split="train", picked=False) for example in usable}
    classes = by_class((example.digest, example.label) for example in known.values())
    size = min(max(_SAMPLE, _OF_A_CLASS * len(classes)), 2 * _SAMPLE)
    # With very many classes, a few images of some say more than one of each.
    largest = sorted(classes, key=lambda name: -len(classes[name]))[: size // _OF_A_CLASS]
    return [known[digest] for digest in embeddings.sample({name: classes[name] for name in largest}, size)]


def _winner(workspace: Workspace, params: Params, table: Table, sample: list[Example]) -> Recipe:
    network, choose = catalogue.find(params.model.name), params.race.choose
    first, sizes = Recipe(params.image.height, params.image.width, params.train.crop or "crop" in choose), []
    if "size" in choose and network.side:
        first = replace(first, height=network.side, width=network.side)
        height, width = map(
            statistics.median_low, zip(*(upright_size(table.images / e.path) for e in sample), strict=True)
        )
        sizes = racing.larger(first, (height, width), network.patch)
    placement = devices.place(params.runtime, len(devices.usable_gpus())).alone
    devices.claim(params.runtime, placement.gpus)
    progress.note(f"Trying each recipe briefly, in cross-validation on {len(sample):,} training images")
    attempt = partial(_attempt, workspace, params, table, sample, placement)
    start, best = racing.race(first, sizes, "crop" in choose, attempt)
    if best is start:
        progress.note(f"Chose {first}, the cheapest, since nothing was clearly better")
    else:
        lead = 100 * (best.score - start.score)
        progress.note(f"Chose {best.recipe}, {lead:.1f} points ahead of {first}. It is now in params.yaml")
    return best.recipe


def _attempt(
    workspace: Workspace,
    params: Params,
    table: Table,
    sample: list[Example],
    placement: devices.Placement,
    recipe: Recipe,
) -> Trial:
    image = params.image.model_copy(update={"height": recipe.height, "width": recipe.width})
    (pixels := PixelCache(table.pixels.folder.parent, image, cluster=params.runtime.cluster)).fill(sample, table.images)
    epochs = math.ceil(_STEPS * params.train.batch_size / len(sample))
    schedule = {"crop": recipe.crop, "flip": False, "folds": _FOLDS, "epochs": epochs, "max_steps": _STEPS}
    train, network = params.train.model_copy(update=schedule), catalogue.find(params.model.name)
    known = weights.identify(workspace, params).pixels
    assert known
    standard = known.in_float32()
    with tempfile.TemporaryDirectory(prefix="sightmill-") as scratch:
        folder = Path(scratch)
        data = records.write(Examples(sample, [], table.relatives), pixels, folder / "records", folder / "test")
        plan = Plan(
            *(params.model, train, params.runtime, data, Analysis(sorted(data.counts["train"]), standard)),
            *(folder / "records", folder, workspace.caches, folder, weights.locate(workspace, params.model)),
            precision=devices.precision(params.runtime.precision, network, placement),
            recipe="",
        )
        start = read_start(network, plan.start_weights, plan.analysis.classes)
        plan = features.with_backbone(plan, start, placement)
        assert plan.backbone
        if not plan.backbone.cache.has_room(features.lacking(plan, plan.backbone)[0]):
            raise InputError(f"The disk has no room to try {recipe}. Make room, or skip this with -S 'race.choose=[]'.")
        features.fill(plan := replace(plan, is_cached=True))
        trial = Trial(recipe, *folds.try_out(plan, placement, features.with_head(plan, start)))
    progress.note(f"{recipe}: {trial.score:.1%}, loss {trial.losses.mean():.3f}")
    return trial


def _main() -> None:
    processes.interrupt_on_signals()
    terminal.divert_libraries((workspace := Workspace.at(Path.cwd())).log("race"))
    run(workspace)


if __name__ == "__main__":
    processes.main(_main)
