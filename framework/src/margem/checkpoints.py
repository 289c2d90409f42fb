"""Save a run between passes, so that it can resume and end as an unbroken one would."""

import hashlib
import logging
import time
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from margem import archive, component
from margem.composition import Composition
from margem.errors import ModelFileError
from margem.learner import Report
from margem.problem import Problem

log = logging.getLogger("margem")


@attrs.define
class Progress:
    """The training loop's own state."""

    report: Report = attrs.field(factory=Report)
    best: dict[str, Any] | None = None
    """The learned fields and report of the pass with the best validation score."""


class Checkpoint:
    """A checkpoint file, tied to one set of data and settings."""

    def __init__(self, composition: Composition, problem: Problem) -> None:
        self.path = Path(composition.run.checkpoint)
        self._learner = composition.learner
        self._interval = composition.run.checkpoint_seconds
        self._fingerprint = _fingerprint(composition, problem)
        self._saved_at = -np.inf

    def resume(self) -> Progress:
        """Restore the learner from the file, if there is one."""
        if not self.path.exists():
            return Progress()
        with archive.reading(self.path, "checkpoint") as saved:
            if saved["fingerprint"] != self._fingerprint:
                raise ModelFileError(
                    f"{self.path} is a checkpoint of other data or settings. "
                    "Delete it, or name another file."
                )
            component.restore(self._learner, saved["learner"])
            progress = Progress(Report(**saved["report"]), saved["best"])
        log.info("resuming from %s after pass %d", self.path, progress.report.passes)
        return progress

    def offer(self, progress: Progress) -> None:
        """Save, unless the last save was recent."""
        if time.monotonic() - self._saved_at < self._interval:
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
        self.path.unlink(missing_ok=True)


def _fingerprint(composition: Composition, problem: Problem) -> str:
    """Hash the settings, and the data as the learner sees it. `max_passes` may change."""
    digest = hashlib.sha256()
    for kind, part in composition.components().items():
        settings = {"seed": part.seed} if kind == "run" else component.values(part, "setting")
        settings.pop("max_passes", None)
        plain = {name: value for name, value in settings.items() if not callable(value)}
        digest.update(repr((type(part).__name__, plain)).encode())
    probe = np.random.default_rng(0).random(problem.size)
    digest.update(problem.example_weights.tobytes())
    everything = np.arange(len(problem))
    scores = problem.features.scores_many(problem.encoded, everything, probe)
    for example, row in zip(problem.examples, scores, strict=True):
        total = np.sum(row, where=np.isfinite(row))
        digest.update(f"{total:.6g}".encode() + example.parts[0].tobytes())
    return digest.hexdigest()
