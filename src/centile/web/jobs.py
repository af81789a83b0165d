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
from centile.terms.variables import SITE
from centile.web import tasks
from centile.web.pool import Lost, Pool, Ticket
from centile.web.work import SAME_SCANS, Answers, Outcome, Remark, Work, converted_file, typed_file

STEPS: dict[str, dict[str, Callable[[Work], Any]]] = {
    "score": {"type": tasks.describe, "scores": tasks.score, "reports": tasks.all_reports},
    "build": {"check": tasks.check, "model": tasks.fit, "evaluation": tasks.evaluate},
    "explore": {"charts": tasks.describe},
}
"""In order. Doing one again forgets those after it."""
SEQUELS = ("reports", "evaluation")
"""These add to a result, and leave its page as true as it was."""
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
    thorough: bool = False
    typed: dict[str, str] = field(default_factory=dict)
    last_typed: dict[str, str] = field(default_factory=dict)
    """The form as it was last scored."""
    complaints: list[str] = field(default_factory=list)
    """About the last form, for the next page to show."""
    runs: dict[str, Run] = field(default_factory=dict)
    notices: dict[str, list[str]] = field(default_factory=dict)
    """For each slot, what to say of its last upload."""
    examples: set[Path] = field(default_factory=set)
    """The example's files, which give way to the user's own."""
    state: int = 0
    """It moves on with the files, the norms and the answers. Links and forms carry it."""

    @property
    def id(self) -> str:
        return self.folder.name

    def files(self, slot: str) -> list[Path]:
        return sorted((self.folder / slot).glob("*"))

    def work(self) -> Work:
        slots = ("cohort",) if self.kind == "build" else (self.scored, "controls")
        files = {slot: [f"{slot}/{file.name}" for file in self.files(slot)] for slot in slots}
        for slot in slots:
            files[slot] += [typed_file(slot)] * (self.folder / typed_file(slot)).exists()
        saved = [f"norms/{file.name}" for file in self.files("norms") if self.norms == SAVED]
        norms = next(iter(saved), self.norms)
        return Work(norms, files, dict(self.answers), self.scored, self.thorough)

    def ask(self, task: Callable[..., Any], *given: object) -> Any:
        """For what is quick enough to wait for."""
        return self.pool.call(self.folder, task, self.work(), *given)

    def start(self, step: str) -> Run:
        steps = list(STEPS[self.kind])
        self.forget(*steps[steps.index(step) :])
        self.state += step not in SEQUELS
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
        self.state += 1
        for slot in slots:
            self.answer(slot, {})

    def answer(self, slot: str, answers: Answers) -> None:
        self.answers[slot] = answers
        (self.folder / converted_file(slot)).unlink(missing_ok=True)

    def new_data(self, slot: str) -> None:
        """Other people may have the same IDs, so what was typed about these goes too."""
        self.changed(slot)
        (self.folder / typed_file(slot)).unlink(missing_ok=True)
        self.answers.get("controls", {}).pop(SAME_SCANS, None)
        if slot == "controls":  # The others may have been given these controls' site.
            for answers in self.answers.values():
                answers["set"] = [s for s in answers.get("set", []) if not s.startswith(f"{SITE}=")]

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
