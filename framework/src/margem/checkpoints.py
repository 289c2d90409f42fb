"""Save a run between passes, so that it can resume and end as an unbroken one would."""

import hashlib
import logging
import time
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from margem import archive, component, files, model_files
from margem.arrays import Floats, Ints
from margem.composition import Composition
from margem.errors import ModelFileError
from margem.learner import Report
from margem.problem import Problem
from margem.shards import ShardedProblem

log = logging.getLogger("margem")


@attrs.define
class Progress:
    """The training loop's own state."""

    report: Report = attrs.field(factory=Report)
    best: dict[str, Any] | None = None
    """The learned fields and report of the pass with the best validation score."""


class Checkpoint:
    """A checkpoint file, tied to one set of data, validation answers and settings."""

    def __init__(self, composition: Composition, problem: Problem, held_out: Any) -> None:
        self.path = Path(composition.run.checkpoint)
        files.check_output(self.path)
        self._learner = composition.learner
        self._interval = composition.run.checkpoint_seconds
        self._fingerprint = _fingerprint(composition, problem, held_out)
        self._saved_at = -np.inf

    def resume(self) -> Progress:
        """Restore the learner from the file, if there is one."""
        if not self.path.exists():
            return Progress()
        with archive.reading(self.path, "checkpoint") as saved:
            if saved["fingerprint"] != self._fingerprint:
                raise ModelFileError(
                    "this is a checkpoint of other data or settings. "
                    "Delete it, or name another file."
                )
            component.restore(self._learner, saved["learner"], "learned", "working")
            progress = Progress(Report(**saved["report"]), saved["best"])
        log.info("resuming from %s after pass %d", self.path, progress.report.passes)
        return progress

    def offer(self, progress: Progress, deadline: float) -> None:
        """Save, unless the last save was recent; ever more often as a time limit nears."""
        now = time.monotonic()
        if now - self._saved_at < min(self._interval, (deadline - now) / 2):
            return
        content = {
            "fingerprint": self._fingerprint,
            "learner": component.values(self._learner, "learned", "working"),
            "report": attrs.asdict(progress.report),
            "best": progress.best,
        }
        archive.write(self.path, "checkpoint", content)
        self._saved_at = time.monotonic()

    def remove(self) -> None:
        files.remove(self.path)


def _fingerprint(composition: Composition, problem: Problem, held_out: Any) -> str:
    """Hash the settings, and the data as the learner sees it. `max_passes` may change."""
    import joblib

    settings = {
        (type(part).__name__, name): value
        for part in composition.components().values()
        for name, value in model_files.settings_of(part).items()
        if name != "max_passes" and not callable(value)
    }
    if "samples" in problem.capabilities and not isinstance(problem, ShardedProblem):
        data: Any = problem.rows, problem.samples.labels
    else:
        data = problem.map(_digest, np.random.default_rng(0).random(problem.size))
    return joblib.hash((settings, data, problem.example_weights, held_out))


def _digest(problem: Problem, chunk: Ints, probe: Floats) -> str:
    """Inputs are of any type, so hash how they score under arbitrary weights."""
    digest = hashlib.sha256()
    scores = problem.features.scores_many(problem.encoded, chunk, probe)
    for number, row in zip(chunk.tolist(), scores, strict=True):
        index, amounts = problem.examples[number].parts
        total = np.sum(row, where=np.isfinite(row))
        digest.update(f"{total:.6g}".encode() + index.tobytes() + amounts.tobytes())
    return digest.hexdigest()
