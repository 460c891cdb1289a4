"""The typed, versioned files that stages hand to each other."""

from sightmill.artifacts.card import EXPLAINING, FEATURES, HEAD_MODEL, SAVED_MODEL, Backbone, Card, PixelStatistics
from sightmill.artifacts.dataset import (
    SPLITS,
    Copies,
    Entry,
    Example,
    Examples,
    Findings,
    Index,
    Leak,
    Reviewed,
    Skipped,
)
from sightmill.artifacts.exported import Exported, ModelFormat
from sightmill.artifacts.history import Epoch, History, StepMetrics
from sightmill.artifacts.labelling import (
    NO_CLASS,
    ByClass,
    Label,
    by_class,
    classes_by_image,
    classes_in,
    count_classes,
    count_filed,
    filed_under,
    written,
)
from sightmill.artifacts.labels import LabelDecision
from sightmill.artifacts.picks import Pick, Picks
from sightmill.artifacts.records import Summary
from sightmill.artifacts.results import MISTAKES_PICTURED, Answer, ClassResult, Explanation, LabelResult, Results
from sightmill.artifacts.served import Baseline, Said, Served
from sightmill.artifacts.training import (
    CHECKPOINT,
    EMBEDDINGS,
    VALIDATION,
    Analysis,
    BaseVersion,
    Origin,
    StartingWeights,
    SuspectLabel,
    Training,
)
from sightmill.artifacts.verdict import ClassChanges, Comparison, Decision, Drift, Outcome, Tally, Verdict
