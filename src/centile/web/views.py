"""The addresses. A form's answer is always a redirect, so reloading and going back are safe."""

import io
import shutil
import tempfile
import threading
import zipfile
from typing import Any

from flask import Blueprint, abort, current_app, g, jsonify, redirect, request, send_file, url_for
from flask import render_template as render
from flask.typing import ResponseReturnValue as Reply
from werkzeug.exceptions import HTTPException

from centile.errors import InputError
from centile.messages import parts_of
from centile.published.catalogue import NAMES
from centile.reports.page import resource
from centile.web import forms, tasks, uploads
from centile.web.access import REPORT_POLICY
from centile.web.jobs import SAVED, STEPS, Desk, Job, Run
from centile.web.pool import Lost
from centile.web.preview import preview
from centile.web.work import ADDED, Remark, converted_file, typed_file

pages = Blueprint("pages", __name__)
SLOT = "<any(people, controls, cohort, norms, typed):slot>"
STEP = f"<any({', '.join(step for steps in STEPS.values() for step in steps)}):step>"
DOWNLOADS = {
    "scores.csv": "scores",
    "findings.csv": "scores",
    tasks.LOCAL: "scores",
    "reports.zip": "reports",
    tasks.MODEL: "model",
    "left-out.csv": "model",
}
TIMELESS = ("choose", "show", "progress", "files", "set_norms", "example", "delete")
"""These act on the job as it is now. Every other address is for the state that it was drawn in."""
PATIENCE = 1.5
"""Work that ends within so many seconds shows no page of progress."""


def desk() -> Desk:
    return current_app.extensions["desk"]


@pages.url_value_preprocessor
def find_job(endpoint: str | None, values: dict[str, Any] | None) -> None:
    if values and "job" in values:
        g.job = values["job"] = desk().jobs.get(values["job"])


@pages.before_request
def need_job() -> None:
    step = (request.view_args or {}).get("step")
    if "job" in g and (g.job is None or (step and step not in STEPS[g.job.kind])):
        abort(404)
    if "job" in g and request.args.get("state", g.job.state, int) != g.job.state:
        abort(409)


@pages.app_template_global()
def to(view: str, job: Job | None = None, **values: Any) -> str:
    job = job or g.get("job")
    values |= {"job": job.id} if job else {}
    if job and view not in TIMELESS:
        values.setdefault("state", job.state)
    return url_for(f"pages.{view}", **values)


def go(view: str, job: Job | None = None, **values: Any) -> Reply:
    return redirect(to(view, job, **values), 303)


def result_of(job: Job, step: str) -> Any:
    """A page whose result has been forgotten leads back to the step."""
    if not ((run := job.runs.get(step)) and run.succeeded):
        abort(current_app.make_response(go("show", step=step)))
    return run.outcome.result


@pages.app_errorhandler(HTTPException)
@pages.app_errorhandler(InputError)
@pages.app_errorhandler(Lost)
def failed(error: Exception) -> Reply:
    status = getattr(error, "code", None) or (400 if isinstance(error, InputError) else 500)
    text = {
        404: "There is nothing here. The work may have been deleted.",
        409: "The files, norms or answers have changed since you opened it, perhaps in another "
        "tab. Nothing was done.",
        413: f"That is too much. The limit is {uploads.LIMITS['words']}.",
    }.get(status, "That could not be done." if isinstance(error, HTTPException) else str(error))
    text = error.message.cause if isinstance(error, InputError) else text
    if request.headers.get("Sec-Fetch-Dest") == "empty":  # A script asked, and shows it in place.
        return text, status, {"Content-Type": "text/plain; charset=utf-8"}
    return render("error.html", text=text, stale=status == 409), status


@pages.get("/")
def home() -> Reply:
    return render(
        "home.html", jobs=[job for job in desk().jobs.values() if any(job.folder.iterdir())]
    )


@pages.route("/stop", methods=["GET", "POST"])
def stop() -> Reply:
    if request.method == "POST":
        threading.Timer(1, desk().stopped.set).start()  # The last page still needs its style.
    return render("stop.html", stopped=request.method == "POST")


@pages.get("/new/<any(score, build, explore):kind>")
def new(kind: str) -> Reply:
    return go("choose", desk().new(kind))


@pages.post("/<job>/use/<any(score, explore):kind>")
def use(job: Job, kind: str) -> Reply:
    """Start another job with the norms that this one built."""
    result_of(job, "model")
    other = desk().new(kind)
    with (job.folder / tasks.MODEL).open("rb") as model:
        uploads.receive([(tasks.MODEL, model)], other.folder / "norms")
    other.use(SAVED)
    return begin(other, "charts") if kind == "explore" else go("choose", other)


@pages.post("/<job>/delete")
def delete(job: Job) -> Reply:
    desk().delete(job)
    return redirect("/", 303)


@pages.get("/<job>/")
def choose(job: Job) -> Reply:
    ready = job.ask(tasks.ready_norms) if job.kind != "build" else []
    return render("choose.html", job=job, ready=ready)


@pages.post("/<job>/norms")
def set_norms(job: Job) -> Reply:
    if (norms := request.form.get("norms")) in (*NAMES, SAVED) and norms != job.norms:
        job.use(norms)
    return "", 204


@pages.post(f"/<job>/files/{SLOT}")
def files(job: Job, slot: str) -> Reply:
    before, notices = job.files(slot), []
    if (name := request.form.get("remove")) is None:
        given = [(file.filename or "", file.stream) for file in request.files.getlist("files")]
        if slot == "norms":
            if len(given) != 1 or "/" in given[0][0]:
                raise InputError("Choose one file of norms. Its name usually ends in .centile.")
            shutil.rmtree(job.folder / slot, ignore_errors=True)
            job.use(SAVED)
        notices = uploads.receive(given, job.folder / slot)
        if examples := job.examples & {*before}:
            job.examples -= examples
            for file in examples:
                if file.name not in dict(given):
                    uploads.remove(file)
            notices.append("The example people were removed, so that they do not mix with yours.")
    for file in before:
        if name in (file.name, ""):
            uploads.remove(file)
    job.notices[slot] = notices
    if slot == "norms":
        job.changed(*job.answers)
    else:
        job.new_data(slot)
    return render("files.html", job=job, slot=slot)


@pages.post("/<job>/example")
def example(job: Job) -> Reply:
    """In a job of its own, so that it mixes with none of the user's files."""
    job = desk().new(job.kind)
    job.ask(tasks.example_cohort if job.kind == "build" else tasks.example_people)
    job.examples = {*job.files("people"), *job.files("cohort")}
    return begin(job, "check" if job.kind == "build" else "scores")


@pages.post(f"/<job>/{STEP}")
def start(job: Job, step: str) -> Reply:
    set_norms(job)
    form = request.form
    if form.get("scored") in ("people", "typed"):
        only_typed = job.files("typed") and not job.files("people")
        job.scored = "typed" if only_typed else form["scored"]
    if step == "scores":
        job.thorough = "thorough" in form
    if "another" in form:
        job.typed, job.last_typed = {}, {}
        shutil.rmtree(job.folder / "typed", ignore_errors=True)
    if "person" in form:
        job.typed, card = form.to_dict(), result_of(job, "type")
        left = forms.left_over(job.typed, job.last_typed, card)
        if form.get("left_over") == "empty":
            job.typed = {key: value for key, value in job.typed.items() if key not in left}
        if left and form.get("left_over") != "keep":
            return go("show", step="type")
        try:
            file = job.folder / "typed" / "person.csv"
            job.answer("typed", forms.write_person(job.typed, card, file))
        except InputError as error:
            return back(job, str(error), "show", step="type")
        job.last_typed = job.typed
    if (slot := form.get("slot", "")) in job.work().files:
        if (sheet := form.get("sheet", "")) != job.answers.get(slot, {}).get("sheet", ""):
            job.new_data(slot)  # The form's other answers are about the sheet that it showed.
            job.answer(slot, {"sheet": sheet})
            step = "check" if job.kind == "build" else step
        else:
            job.answer(slot, forms.answers_in(form, job.folder / typed_file(slot)))
    if job.kind != "build" and job.norms == SAVED and not job.files("norms"):
        return back(job, "Add your file of norms, or choose ready ones.", "choose")
    if step not in ("type", "charts") and not next(iter(job.work().files.values())):
        return back(job, "Add some files first, or try the example.", "choose")
    return begin(job, step)


def back(job: Job, complaint: str, view: str, **values: Any) -> Reply:
    job.complaints.append(complaint)
    return go(view, **values)


def begin(job: Job, step: str) -> Reply:
    job.start(step).ended.wait(PATIENCE)
    return go("show", job, step=step)


@pages.get(f"/<job>/{STEP}")
def show(job: Job, step: str) -> Reply:
    if (run := job.runs.get(step)) is None:
        before = job.before(step)
        return go("show", step=before) if before else go("choose")
    if not run.ended.is_set():
        return render("working.html", job=job, step=step, run=run)
    if problem := run.outcome.problem:
        return _question(job, step, run, problem, stopped=True)
    more: dict[str, Any] = {}
    if step == "check":
        about = [name for fault in run.outcome.result["faults"] for name in fault.columns]
        more = {"preview": job.ask(preview, "cohort", about), "about": about}
    elif step == "type":
        more = {"left_over": forms.left_over(job.typed, job.last_typed, run.outcome.result)}
    elif step == "charts":
        more = _chart(job) | {"licence": resource("atlases.LICENSE")}
    return render(f"{step}.html", job=job, step=step, **vars(run.outcome), **more)


@pages.get(f"/<job>/{STEP}/change/{SLOT}")
def change(job: Job, step: str, slot: str) -> Reply:
    """The same choices as a guard offers, for a note or for no reason."""
    result_of(job, step)
    run, k = job.runs[step], request.args.get("note", -1, int)
    remarks = dict(enumerate(run.outcome.remarks))
    return _question(job, step, run, remarks.get(k, Remark(slot, "info", parts_of(""))), False)


def _question(job: Job, step: str, run: Run, remark: Remark, stopped: bool) -> Reply:
    slot, message = remark.slot, remark.message
    about = list(message.columns), message.choices if "sheet" in message.options else ()
    table = job.ask(preview, slot, *about) if job.work().files.get(slot) else None
    return render(
        "question.html",
        **{"job": job, "step": "scores" if step == "reports" else step, "slot": slot},
        **{"message": message, "preview": table, "stopped": stopped},
        remarks=run.outcome.remarks if stopped else [],
    )


@pages.get(f"/<job>/{STEP}/progress")
def progress(job: Job, step: str) -> Reply:
    run = job.runs.get(step)
    if run is None or run.ended.wait(0.4):
        return jsonify(ended=True)
    return jsonify(dict(zip(("label", "done", "total"), run.progress, strict=True)))


@pages.post(f"/<job>/{STEP}/cancel")
def cancel(job: Job, step: str) -> Reply:
    job.forget(step)
    return go("show", step=step)


def _person(job: Job, k: int) -> dict[str, Any]:
    result = result_of(job, "scores")
    if not (person := next((each for each in result["people"] if each["k"] == k), None)):
        abort(404)
    if "report" not in person:
        person["report"] = result["report"] or job.ask(tasks.person_report, person)
    return person


@pages.get("/<job>/people/<int:k>")
def person(job: Job, k: int) -> Reply:
    people = result_of(job, "scores")["people"]
    try:
        person = _person(job, k)
    except InputError as error:
        remark = Remark(job.scored, "warning", error.message)
        return _question(job, "scores", job.runs["scores"], remark, True)
    return render("person.html", job=job, person=person, people=people, at=people.index(person))


@pages.get("/<job>/people/<int:k>/report")
def report(job: Job, k: int) -> Reply:
    return _report(job, _person(job, k)["report"]["file"])


@pages.get("/<job>/evaluation/report")
def evaluation_report(job: Job) -> Reply:
    result_of(job, "evaluation")
    return _report(job, "evaluation/report.html")


def _report(job: Job, file: str) -> Reply:
    response = send_file(job.folder / file, as_attachment="download" in request.args)
    response.headers["Content-Security-Policy"] = REPORT_POLICY
    return response


@pages.get("/<job>/download/<name>")
def download(job: Job, name: str) -> Reply:
    if name not in DOWNLOADS or DOWNLOADS[name] not in STEPS[job.kind]:
        abort(404)
    result_of(job, DOWNLOADS[name])
    if not (job.folder / name).is_file():
        abort(404)
    return send_file(job.folder / name, as_attachment=True)


@pages.get(f"/<job>/converted/{SLOT}")
def converted(job: Job, slot: str) -> Reply:
    if not (file := job.folder / converted_file(slot)).is_file():
        abort(404)
    return send_file(file, as_attachment=True)


@pages.get("/<job>/inputs.zip")
def inputs(job: Job) -> Reply:
    """The files as the commands name them."""
    packed = tempfile.TemporaryFile(dir=desk().folder)  # noqa: SIM115 (the response closes it)
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for slot in (*job.work().files, "norms", ADDED):
            for file in (job.folder / slot).rglob("*"):
                archive.write(file, file.relative_to(job.folder))
    packed.seek(0)
    return send_file(packed, as_attachment=True, download_name="inputs.zip")


def _chart(job: Job) -> dict[str, Any]:
    card = result_of(job, "charts")
    if not card.measures:
        raise InputError("These norms have no fitted measure, so there is nothing to draw.")
    measure, at = forms.chart_in(request.args, card)
    try:
        return {"measure": measure, "chart": job.ask(tasks.chart, measure, at)}
    except InputError as error:
        return {"measure": measure, "chart": {"problem": error.message.cause}}


@pages.get("/<job>/charts/chart")
def chart(job: Job) -> Reply:
    return render("chart.html", job=job, result=result_of(job, "charts"), **_chart(job))


@pages.get("/<job>/charts/curves.csv")
def curves(job: Job) -> Reply:
    table = job.ask(tasks.curves, *forms.chart_in(request.args, result_of(job, "charts")))
    return send_file(io.BytesIO(table), as_attachment=True, download_name="curves.csv")
