"""Print the milliseconds that an exported folder takes on one photo, once it is warm. Decoding is left out."""

import runpy
import sys
import timeit
from pathlib import Path
from statistics import median

folder, photo = map(Path, sys.argv[1:])
model = runpy.run_path(str(folder / "classifier.py"))["Classifier"](folder)
pngs = [model.normalise(photo)]
print(1000 * median(timeit.repeat(lambda: model.score(pngs), number=1, repeat=25)[5:]))
