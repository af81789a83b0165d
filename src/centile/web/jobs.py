"""What the user has given and what has come of it. It is all here, so a page can be reloaded."""

import secrets
import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from centile.errors import InputError
from centile.messages import parts_of
from centile.web import tasks
from centile.web.pool import Lost, Pool, Ticket
from centile.web.work import Answers, Outcome, Remark, Work

STEPS: dict[str, dict[str, Callable[[Work], Any]]] = {
    "score": {"type": tasks.describe, "scores": tasks.score, "reports": tasks.all_reports},
    "build": {"check": tasks.check, "model": tasks.fit, "evaluation": tasks.evaluate},
    "explore": {"charts": tasks.describe},
}
"""In order. Doing one again forgets those after it."""
SAVED = "saved"


class Run(Ticket):
    def __init__(self) -> None:
        super().__init__()
        self.outcome, self.ended = Outcome(), threading.Event()

    @property
    def succeeded(self) -> bool:
        return self.ended.is_set() and self.outcome.result is not None


@dataclass
class Job:
    kind: str
    folder: Path
    pool: Pool
    norms: str = "open"
    answers: dict[str, Answers] = field(default_factory=dict)
    """For each slot, which is a folder of files that make one table."""
    scored: str = "people"
    """The slot of those who are scored: people, or typed."""
    typed: dict[str, str] = field(default_factory=dict)
    complaints: list[str] = field(default_factory=list)
    """About the last form, for the next page to show."""
    runs: dict[str, Run] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.folder.name

    def files(self, slot: str) -> list[Path]:
        return sorted((self.folder / slot).glob("*"))

    def work(self) -> Work:
        slots = ("cohort",) if self.kind == "build" else (self.scored, "controls")
        files = {slot: [f"{slot}/{file.name}" for file in self.files(slot)] for slot in slots}
        saved = [f"norms/{file.name}" for file in self.files("norms") if self.norms == SAVED]
        return Work(next(iter(saved), self.norms), files, dict(self.answers), self.scored)

    def ask(self, task: Callable[..., Any], *given: object) -> Any:
        """For what is quick enough to wait for."""
        return self.pool.call(self.folder, task, self.work(), *given)

    def start(self, step: str) -> Run:
        steps = list(STEPS[self.kind])
        self.forget(*steps[steps.index(step) :])
        run = self.runs[step] = Run()
        threading.Thread(target=self._run, args=(step, run, self.work()), daemon=True).start()
        return run

    def _run(self, step: str, run: Run, work: Work) -> None:
        try:
            run.outcome = self.pool.call(
                self.folder, work.outcome, STEPS[self.kind][step], ticket=run
            )
            # Checking a fit takes longer than the fit, which need not wait for it.
            if step == "model" and run.outcome.result and not run.cancelled:
                self.start("evaluation")
        except (InputError, Lost) as error:
            run.outcome = Outcome(problem=Remark("", "warning", parts_of(error)))
        finally:
            run.ended.set()

    def before(self, step: str) -> str | None:
        """The step to go back to, or None for the choice of files."""
        steps = list(STEPS[self.kind])
        done = [each for each in steps[: steps.index(step)] if each in self.runs]
        return next((each for each in done[::-1] if each != "type" or self.scored == "typed"), None)

    def forget(self, *steps: str) -> None:
        for step in steps:
            if run := self.runs.pop(step, None):
                run.cancel()

    def changed(self, *slots: str) -> None:
        """Answers about other files, or for other norms, could be wrong in silence."""
        self.forget(*self.runs)
        for slot in slots:
            self.answers.pop(slot, None)

    def use(self, norms: str) -> None:
        self.norms = norms
        self.changed(*self.answers)


class Desk:
    """All the jobs since the app started."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.pool = folder, Pool(folder)
        self.jobs: dict[str, Job] = {}
        self.stopped = threading.Event()

    def new(self, kind: str) -> Job:
        job = Job(kind, self.folder / secrets.token_hex(6), self.pool)
        job.folder.mkdir()
        self.jobs[job.id] = job
        return job

    def delete(self, job: Job) -> None:
        self.jobs.pop(job.id).changed()
        shutil.rmtree(job.folder, ignore_errors=True)

    def close(self) -> None:
        self.pool.close()
