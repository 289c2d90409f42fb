"""Save a run between passes, so that it can resume and end as an unbroken one would."""

import hashlib
import logging
import time
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from margem import archive, files
from margem.arrays import Floats, Ints
from margem.contracts import fields
from margem.errors import ModelFileError
from margem.training.learner import Learner, Report
from margem.training.options import RunOptions
from margem.training.problem import Problem

log = logging.getLogger("margem")


@attrs.define
class Progress:
    """The training loop's own state."""

    report: Report = attrs.field(factory=Report)
    best: dict[str, Any] | None = None
    """The learned fields and report of the pass with the best validation score."""


class Checkpoint:
    """A checkpoint file, tied to one set of data, validation answers and settings."""

    def __init__(self, run: RunOptions, learner: Learner, problem: Problem, context: Any) -> None:
        self.path = Path(run.checkpoint)
        files.check_output(self.path)
        self._learner, self._interval = learner, run.checkpoint_seconds
        self._fingerprint = _fingerprint(problem, context)
        self._saved_at = -np.inf

    def resume(self) -> Progress:
        """Restore the learner from the file, if there is one."""
        if not self.path.exists():
            return Progress()
        with archive.reading(self.path, "checkpoint") as saved:
            if saved["fingerprint"] != self._fingerprint:
                raise ModelFileError(
                    "this is a checkpoint of other data or settings, or of another version. "
                    "Delete it, or name another file."
                )
            fields.restore(self._learner, saved["learner"], "learned", "working")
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
            "learner": fields.values(self._learner, "learned", "working"),
            "report": attrs.asdict(progress.report),
            "best": progress.best,
        }
        archive.write(self.path, "checkpoint", content)
        self._saved_at = time.monotonic()

    def remove(self) -> None:
        files.remove(self.path)


def _fingerprint(problem: Problem, context: Any) -> str:
    """Hash the data as the learner sees it, with the settings and the validation answers."""
    import joblib

    if "samples" in problem.capabilities and not problem.sharded:
        data: Any = problem.rows, problem.samples.labels
    else:
        data = problem.map(_digest, np.random.default_rng(0).random(problem.size))
    return joblib.hash((context, data, problem.example_weights))


def _digest(problem: Problem, chunk: Ints, probe: Floats) -> str:
    """Inputs are of any type, so hash how they score under arbitrary weights."""
    digest = hashlib.sha256()
    scores = problem.features.scores_many(problem.encoded, chunk, probe)
    for number, row in zip(chunk.tolist(), map(np.asarray, scores), strict=True):
        index, amounts = problem.examples[number].parts
        total = np.sum(row, where=np.isfinite(row))
        digest.update(f"{total:.6g}".encode() + index.tobytes() + amounts.tobytes())
    return digest.hexdigest()
