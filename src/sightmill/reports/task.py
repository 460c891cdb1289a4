"""What one label an image, or several, means to a version's report: how its mistakes are charted and grouped."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from matplotlib.figure import Figure

from sightmill.artifacts import Answer, Task, classes_in
from sightmill.reports import plots

# Past this many classes, a confusion matrix shows those with the most mistakes.
_MOST_CLASSES = 100
# The two halves of a heading.
Kind = tuple[str, str]


class OneLabel:
    template = "report_one_label.html"
    # For an exported folder's README.
    answer, saved_model_answer = "label", ""
    converted_answer = "`label`, which is a line number in that file, counting from 0"
    scores = "Accuracy {accuracy:.1%} and balanced accuracy {balanced_accuracy:.1%}"
    confidence = "Calibrated, with a temperature of {card.temperature:.2f} that"

    def matrix_classes(self, answers: Sequence[Answer]) -> list[str]:
        """In name order."""
        mistakes = Counter({str(name): 0 for a in answers for name in (a.label, a.predicted) if name})
        mistakes.update(str(name) for a in answers if not a.right for name in (a.label, a.predicted) if name)
        return sorted(name for name, _ in mistakes.most_common(_MOST_CLASSES))

    def charts(self, answers: Sequence[Answer]) -> dict[str, Figure]:
        return {"confusion": plots.confusion(answers, self.matrix_classes(answers))}

    def kinds(self, mistake: Answer) -> list[Kind]:
        return [(str(mistake.label), str(mistake.predicted))]

    def by_kind(self, mistakes: Sequence[Answer]) -> list[tuple[Kind, list[Answer]]]:
        """The commonest first."""
        found = defaultdict(list)
        for mistake in mistakes:
            for kind in self.kinds(mistake):
                found[kind].append(mistake)
        return sorted(found.items(), key=lambda pair: -len(pair[1]))


class SeveralLabels(OneLabel):
    template = "report_several_labels.html"
    answer = "labels"
    saved_model_answer = " In `labels`, each class that is given has its name, and the others are empty."
    converted_answer = "`labels`, which says for each of them whether it is given"
    scores = "Mean average precision {mean_average_precision:.1%}, and every label right for {accuracy:.1%},"
    confidence = "The probability that the whole set of labels is right. Each class's calibration"

    def matrix_classes(self, answers: Sequence[Answer]) -> list[str]:
        """A class that is missed is not mistaken for any one other, so there is no matrix."""
        return []

    def charts(self, answers: Sequence[Answer]) -> dict[str, Figure]:
        return {"precision_recall": plots.precision_recall(answers)}

    def kinds(self, mistake: Answer) -> list[Kind]:
        label, predicted = set(classes_in(mistake.label)), set(classes_in(mistake.predicted)) - {""}
        return [(name, "missed" if name in label else "given wrongly") for name in sorted(label ^ predicted)]


def of(task: Task) -> OneLabel:
    return {Task.ONE_LABEL: OneLabel, Task.SEVERAL_LABELS: SeveralLabels}[task]()
