"""The app, through Flask's test client and through a browser. One app serves all of these tests."""

import html
import http.client
import io
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
import webbrowser
import zipfile
from urllib.parse import urlsplit

import pandas as pd
import pytest

import centile
from centile.cli import main
from centile.web import doubts, pool, server, tasks, views
from centile.web.wording import plainly
from centile.web.work import Work

MARKUP = "<img src=x onerror=alert(1)>"
FLAG = re.compile(r"(?<![\w-])--[a-z]|`|in Python|centile (fit|score|adapt|collect|import|info)")
NAMES = ["Left-Hippocampus", "Right-Hippocampus", "Left-Thalamus"]


@pytest.fixture(scope="module")
def served():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "WARM", 1)
        with server.running() as (address, app):
            yield address, app


@pytest.fixture(scope="module")
def study():
    table = centile.synthetic_cohort(300, 1, NAMES[1:], patients=12)
    return table.assign(sex=table["sex"].map({"M": 1, "F": 2}))


@pytest.fixture(scope="module")
def young():
    people = centile.load("open").sample(60, seed=2).dropna()[:14]
    return people[["id", "age", "sex", "eTIV", *NAMES]].round(1).reset_index(drop=True)


class Job:
    """A visit to one job. Every page that it opens is checked for flags and for markup."""

    def __init__(self, served, kind, **slots):
        address, self.app = served
        self.client, self.base = self.app.test_client(), address.partition("/?")[0]
        self.client.get(address)
        self.path = self.client.get(f"/new/{kind}", base_url=self.base).location
        for slot, files in slots.items():
            given = [(io.BytesIO(as_bytes(content)), name) for name, content in files.items()]
            assert self.open(f"files/{slot}", {"files": given}).status_code == 200

    def open(self, page, form=None, **more):
        more |= {"method": "GET" if form is None else "POST", "data": form, "base_url": self.base}
        return self.client.open(self.path + page, buffered=True, **more)

    def page(self, step, **form):
        response = self.open(step, form or None, follow_redirects=True)
        while "<title>Working" in response.text:
            self.open(f"{step}/progress")
            response = self.open(step)
        self.text = response.text
        assert response.status_code == 200
        assert MARKUP not in self.text
        assert not FLAG.search(re.sub(r"<pre>.*?</pre>", "", self.text, flags=re.DOTALL))
        return html.unescape(re.search("<h1>(.*?)</h1>", self.text)[1])

    def reproduce(self, folder, monkeypatch):
        zipfile.ZipFile(io.BytesIO(self.open("inputs.zip").data)).extractall(folder)
        monkeypatch.chdir(folder)
        commands = html.unescape(re.search("<pre>(centile.*?)</pre>", self.text, re.DOTALL)[1])
        for line in commands.splitlines():
            assert "evaluate" in line or main(shlex.split(line)[1:]) == 0


def as_bytes(content):
    return content if isinstance(content, bytes) else content.to_csv(index=False).encode()


def test_the_scores_are_the_command_lines(served, young, tmp_path, monkeypatch):
    table = young.assign(sex=young["sex"].map({"M": 1, "F": 2}), age=young["age"] * 12)
    table = table.rename(columns={"age": "-it's $t"}).assign(note=MARKUP)
    table.loc[:1, "id"] = ["=1+1", MARKUP]
    name = "-a $(b) 'c'.csv"
    job = Job(served, "score", people={name: table[:6]}, controls={"c.csv": young[6:]})
    assert job.page("scores", scored="people") == "Where are the ages?"
    answers = {"slot": "people", "age": "-it's $t"}
    assert job.page("scores", **answers) == "What unit are the ages in?"
    answers["age_unit"] = "months"
    assert job.page("scores", **answers) == "What do the sex codes mean?"
    assert "6 scans" in job.page("scores", **answers, code=["1", "2"], means=["M", "F"])
    job.reproduce(tmp_path, monkeypatch)
    for file in ("scores.csv", "findings.csv"):
        assert job.open(f"download/{file}").data == (tmp_path / file).read_bytes()
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert (set(scores["site_adjustment"]), scores["id"][0]) == ({"adapted"}, "'=1+1")
    assert job.page("people/1").startswith("Report")
    report = job.open("people/1/report").text
    assert html.escape(MARKUP) in report
    assert not FLAG.search(re.sub(r"<(pre|style|script)>.*?</\1>", "", report, flags=re.DOTALL))
    assert job.page("reports", go=1) == "6 reports are ready"
    assert len(zipfile.ZipFile(io.BytesIO(job.open("download/reports.zip").data)).namelist()) == 6


def test_patients_in_a_study_are_a_question(served, study):
    job = Job(served, "build", cohort={"study.csv": study})
    assert job.page("model", slot="cohort") == "Who is healthy?"
    assert 'value="diagnosis=control" checked' in job.text


def test_a_person_who_is_partly_covered_is_not_cleared(served, young):
    table = young[:2].assign(age=[25, 40], lh_insula_thickness=3.1)
    job = Job(served, "score", people={"a.csv": table})
    job.page("scores", scored="people")
    assert (job.text.count("Partly scored"), job.text.count(">No finding<")) == (1, 1)


def test_other_units_are_a_question(served, young):
    table = young[["id", "age", "sex"]].assign(lh_insula_thickness=3000)
    job = Job(served, "score", people={"a.csv": table})
    assert job.page("scores", scored="people") == "Are these values right?"
    assert job.page("scores", slot="people", guards="off").startswith("Findings in")


def test_what_saved_norms_need_is_asked_for(served, cohort):
    centile.fit(cohort, method="ols", covariates="icv").save(model := io.BytesIO())
    person = cohort[:1].drop(columns=["icv", "site"])
    job = Job(served, "score", norms={"m": model.getvalue()}, people={"a.csv": person})
    assert job.page("scores", scored="people") == "A column is missing"
    answers = {"slot": "people", "absent": "icv", "absent_value": "1500000"}
    assert job.page("scores", **answers) == "Which scanner were they on?"
    assert 'value="1500000"' in job.text
    assert job.page("scores", **answers, one_site="site01") == "The result"


def test_ages_can_be_typed_for_a_few_people(served, young):
    job = Job(served, "score", people={"a.csv": young[:2].drop(columns=["age", "sex"])})
    assert job.page("scores", scored="people") == "Where are the ages?"
    typed = {"typed_id": list(young["id"][:2]), "typed_age": ["25", "90"], "typed_sex": ["F", "M"]}
    assert job.page("scores", slot="people", id_column="id", **typed).endswith(" 1 scan")
    assert "1 scan had no score" in job.text


def test_one_person_can_be_typed(served):
    job = Job(served, "score")
    assert job.page("type", norms="open") == "Type in one person's values"
    assert 'name="m:Left-Hippocampus"' in job.text
    typed = {"person": "", "scored": "typed", "age": "28", "sex": "F", "m:Left-Hippocampus": "2500"}
    job.page("scores", **typed)
    assert "Head size (eTIV) is needed" in job.text
    assert 'value="2500"' in job.text
    assert job.page("scores", **typed, **{"c:eTIV": "1500000"}) == "The result"
    assert "Unusually small" in job.open("people/0/report").text
    slip = typed | {"c:eTIV": "1500000", "m:Left-Hippocampus": "39000"}
    assert job.page("scores", **slip) == "Check what you typed"


def test_new_files_forget_the_answers_about_the_old_ones(served, young):
    coded = young.assign(sex=young["sex"].map({"M": 1, "F": 2}))
    job = Job(served, "score", people={"a.csv": coded})
    assert "14 scans" in job.page("scores", slot="people", code=["1", "2"], means=["M", "F"])
    job.open("files/people", {"files": (io.BytesIO(as_bytes(coded)), "a.csv")})
    assert job.open("download/scores.csv").status_code == 303
    assert job.page("scores", scored="people") == "What do the sex codes mean?"


def link(job, words):
    """The address of a link or a form on the last page, from the job's own."""
    found = re.search(rf'(?:href|action)="([^"]*)"[^<]*(?:<button[^>]*>)?{words}', job.text)
    return html.unescape(found[1]).removeprefix(job.path)


def upload(job, slot, name, content):
    return job.open(f"files/{slot}", {"files": (io.BytesIO(as_bytes(content)), name)}).text


def test_a_typed_person_is_neither_hidden_nor_lost(served):
    job = Job(served, "score")
    job.page("type", norms="open")
    typed = {"person": "", "scored": "typed", "age": "28", "sex": "F", "c:eTIV": "1500000"}
    job.page("scores", **typed, **{"m:lh_insula_thickness": "2.125"})
    another = link(job, "Score another person")
    job.page("type")
    assert job.text.rpartition('value="2.125"')[0].rpartition("<details")[2].startswith(" open")
    job.open("norms", {"norms": "pcn"})
    job.page("")
    assert 'value="typed">Score the person you typed' in job.text
    assert job.page("scores", scored="people", norms="open") == "The result"
    job.page(another, another="", norms="open")
    assert not re.search('value="(2.125|28)"', job.text)


def test_the_list_gives_the_verdicts_of_the_reports(served, young):
    first = young[:3].assign(visit=1, age=25.0, eTIV=1.5e6, **dict.fromkeys(NAMES[:2], 4200.0))
    first = first.assign(**{NAMES[2]: 8000.0, "Insel links": [1.5, 2.5, 3.5]})
    later = first.assign(visit=2, age=26.0)
    later.loc[0, NAMES[:2]] = 3600
    later.loc[1, NAMES[2]] = None
    job = Job(served, "score", people={"a.csv": pd.concat([first, later])})
    assert job.page("scores", scored="people") == "No findings in 6 scans, but 2 to look at"
    for k in (3, 4):
        headline = re.search(
            'class="verdict.*?<h2>(.*?)<', job.open(f"people/{k}/report").text, re.DOTALL
        )
        assert f"{headline[1]}." in job.text
    assert (job.text.count('"tag">No finding'), job.text.count("earlier visit")) == (1, 3)
    assert (job.text.count("Partly scored"), job.text.count("See the report")) == (1, 1)
    assert ">Visit</button>" in job.text
    assert "not scored: Insel links." in job.text
    assert "up to 3 measures" in job.text


def test_one_diagnosis_is_not_taken_for_health(served, young):
    controls = {"ward.csv": young[6:].assign(diagnosis="epilepsy")}
    job = Job(served, "score", people={"a.csv": young[:2]}, controls=controls)
    assert job.page("scores", scored="people") == "The controls: who is healthy?"
    assert 'value="diagnosis=epilepsy">' in job.text
    job.page("scores", slot="controls", where="diagnosis=epilepsy")
    assert "8 controls, in ward.csv" in job.text


def test_norms_are_not_built_on_patients_or_unexplained_codes(served, study):
    table = study.assign(diagnosis="SCZ", scan_id=study.index + 7, iq=study.index % 40 + 80)
    job = Job(served, "build", cohort={"study.csv": table})
    assert job.page("model", slot="cohort") == "Who is healthy?"
    assert job.page("model", slot="cohort", where="diagnosis=SCZ") == "What do the sex codes mean?"
    offered = re.findall('name="covariates" value="(.*?)"', job.text)
    assert ("iq" in offered, "scan_id" in offered) == (True, False)


def test_people_beyond_the_limit_get_no_verdict(young, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(doubts, "MAX_JUDGED", 1)
    centile.write(young[:3], "a.csv")
    result = tasks.score(Work("open", {"people": ["a.csv"], "controls": []}, {}, "people"))
    assert result["unjudged"] == 2
    result = tasks.score(Work("open", {"people": ["a.csv"], "controls": []}, {}, "people", True))
    assert result["unjudged"] == 0


def test_patients_are_not_their_own_controls(served, young):
    ill = young[:6].assign(**{name: young[name] * 0.55 for name in NAMES[:2]})
    job = Job(served, "score", people={"a.csv": ill}, controls={"b.csv": ill.assign(id=range(6))})
    assert job.page("scores", scored="people").endswith("the people being scored?")
    assert job.page("scores", slot="controls", same_scans="yes").endswith("Check the controls")
    assert job.text.index("These may be patients") < job.text.index("<table")
    upload(job, "people", "a.csv", ill[:5])
    assert job.page("scores", scored="people").endswith("the people being scored?")


@pytest.fixture
def work(tmp_path, monkeypatch):
    def work(answers=(), **tables):
        for slot, table in tables.items():
            centile.write(table, f"{slot}.csv")
        files = {"controls": []} | {slot: [f"{slot}.csv"] for slot in tables}
        return Work("open", files, dict(answers), "people")

    monkeypatch.chdir(tmp_path)
    return work


def test_ordinary_controls_are_not_questioned(work, young):
    same_ids = young[7:].assign(id=list(young["id"][:7]))
    for controls in (young[5:], same_ids, young[:7].assign(group="control")):
        doubts.vet_healthy(work(people=young[:7], controls=controls), "controls")


@pytest.mark.parametrize("column", [{"Status": "patient"}, {"x": "Cases"}, {"Cohort": "MCI"}])
def test_patients_are_questioned_under_any_header(work, young, column):
    with pytest.raises(centile.InputError, match="to mean healthy"):
        doubts.vet_healthy(work(cohort=young.assign(**column)), "cohort")
    answers = {"cohort": {"where": ["=".join(*column.items())]}}
    doubts.vet_healthy(work(answers, cohort=young.assign(**column)), "cohort")


def test_other_words_are_not_taken_for_patients(work, young):
    table = young.assign(Status="done", state="MS", rater=["patient", "parent"] * 7)
    doubts.vet_healthy(work(cohort=table), "cohort")


def test_typed_values_do_not_pass_to_the_next_person(served):
    job = Job(served, "score")
    job.page("type", norms="open")
    ann = {"person": "", "scored": "typed", "id": "Ann", "age": "28", "sex": "F", "c:eTIV": "15e5"}
    ann |= {"m:Left-Hippocampus": "4001", "m:Right-Hippocampus": "4102"}
    assert job.page("scores", **ann) == job.page("scores", **ann | {"age": "27"}) == "The result"
    bea = ann | {"id": "Bea", "c:eTIV": "14e5", "m:Left-Hippocampus": "3903"}
    job.page("scores", **bea)
    assert "still those of Ann: Right hippocampus, 4102." in job.text
    job.page("scores", **bea, left_over="empty")
    assert ('value="3903"' in job.text, "4102" in job.text) == (True, False)
    assert job.page("scores", **bea, left_over="keep") == "The result"
    job.page("")
    assert re.search('name="another"[^>]*>Type in', job.text)


def test_a_head_size_in_ml_is_not_blamed_on_age(work, young):
    table = young[:6].assign(age=[25, 25, 25, 25, 25, 70])
    table.loc[0, ["eTIV", *NAMES]] = [1500, 4.0, 4.1, 8.0]
    table.loc[1, "eTIV"] = 3e6
    done = work(people=table).outcome(tasks.score)
    whys = {each["k"]: each["why"] for each in done.result["people"] if not each["scored"]}
    assert [why.split()[-1] for why in whys.values()] == ["mm³", "size", "age"]
    notes = [each.message for each in done.remarks if each.kind == "not_scored"]
    assert ["this age" in note for note in notes if "'pcn'" in note] == [True]
    centile.report("open", table, person=table["id"][0], output=(page := io.BytesIO()))
    text = page.getvalue().decode()
    assert "looks like ml" in text
    assert not re.search("No findings|For other ages", text)


def test_two_codes_for_one_sex_are_a_question(served, young):
    job = Job(served, "score", people={"a.csv": young[:2].assign(sex=[1, 2])})
    answers = {"slot": "people", "code": ["1", "2"], "means": ["M", "M"]}
    assert job.page("scores", **answers) == "What do the sex codes mean?"
    assert 'name="one_sex"' in job.text
    doubts.vet_sexes(Work("", {}, {"a": {"sex_codes": "1=M,2=M", "one_sex": "yes"}}, "a"), "a")


def test_example_people_give_way_to_real_ones(served, young, monkeypatch):
    monkeypatch.setattr(views, "begin", lambda job, step: views.go("choose", job))
    job = Job(served, "score")
    job.path = job.open("example", {}).location
    listed = upload(job, "people", "a.csv", young[:2])
    assert ("example people were removed" in listed, "synthetic" in listed) == (True, False)


def test_a_failed_build_says_why_and_does_not_offer_the_same_again(served, young):
    job = Job(served, "build", cohort={"a.csv": young[:5]})
    job.page("model", go=1)
    assert "No measure could be fitted. Not fitted, because fewer" in job.text
    assert "Try again" not in job.text


def test_messages_are_put_in_plain_words():
    text = plainly("The reference lacks a covariate, 'covariate' (too_few): row 0 (Ann).")
    assert text == "The healthy group lacks something else that is allowed for, 'covariate': Ann."
    assert plainly("row 0 (Ann), row 1 (Ann)") == "row 0 (Ann), row 1 (Ann)"


def test_an_old_page_cannot_act_on_new_files(served, young):
    job = Job(served, "score", people={"a.csv": young[:1]})
    job.page("scores", scored="people")
    report = link(job, "Download the report")
    job.page(link(job, "Change how the data are read"))
    answers = re.search('id="answers".*?/(scores.*?)"', job.text)[1]
    assert job.open(report).status_code == 200
    assert "replaced an earlier one" in upload(job, "people", "a.csv", young[1:3])
    job.page("scores", scored="people")
    for response in (job.open(report), job.open(answers, {"slot": "people"})):
        assert (response.status_code, "out of date" in response.text) == (409, True)


def test_typed_ages_can_be_corrected_and_go_with_their_files(served, young):
    bare = young[:2].drop(columns="age")
    job = Job(served, "score", people={"a.csv": bare})
    typed = {"slot": "people", "id_column": "id", "typed_id": list(bare["id"])}
    job.page("scores", **typed, typed_age=["25", ""])
    assert "Choose other norms" not in job.text
    job.page("scores/change/people")
    assert re.findall('name="typed_age" value="(.*?)"', job.text) == ["25", ""]
    upload(job, "people", "a.csv", bare)
    assert job.page("scores", scored="people") == "Where are the ages?"


def test_every_sheet_stays_on_offer(served, young):
    book = io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        for name in ("Spring", "Autumn"):
            young[:2].to_excel(writer, sheet_name=name, index=False)
    job = Job(served, "score", people={"a.xlsx": book.getvalue()})
    assert "2 scans" in job.page("scores", slot="people", sheet="Spring")
    job.page("scores/change/people")
    assert 'value="Autumn"' in job.text


def test_millilitres_are_converted(served, young, tmp_path, monkeypatch):
    table = young[:2].assign(**{name: young[name] / 1000 for name in ("eTIV", *NAMES)})
    job = Job(served, "score", people={"a.csv": table})
    assert job.page("scores", scored="people") == "Are these values right?"
    units = dict(re.findall('name="(unit:.*?)".*?value="(ml[^"]*)" selected', job.text, re.DOTALL))
    assert (len(units), "Multiply" in job.text) == (2, False)
    job.page("scores", slot="people", **units)
    job.reproduce(tmp_path, monkeypatch)
    assert job.open("download/scores.csv").data == (tmp_path / "scores.csv").read_bytes()
    right = centile.load("open").score(young[:2])["z"]
    assert list(pd.read_csv("scores.csv")["z"]) == pytest.approx(list(right), abs=1e-4)


def test_a_table_is_not_taken_for_norms(served, young):
    job = Job(served, "explore", norms={"a.csv": young})
    job.page("charts", go=1)
    assert "a.csv is not a file of norms" in job.text


def test_a_download_is_announced_and_its_failure_explained(served, young):
    job = Job(served, "score", people={"a.csv": young})
    job.page("")
    assert job.text.count("Downloaded from GitHub") == 2
    assert job.page("scores", norms="pcn") == "The norms could not be downloaded"
    assert os.environ["CENTILE_CACHE"] in job.text


def test_no_form_or_table_names_a_path_to_read(served, young, tmp_path):
    centile.write(young, secret := tmp_path / "secret.csv")
    job = Job(served, "score", people={"a.csv": young[:3].assign(image=str(secret))})
    hostile = {"images": "image", "output": str(tmp_path / "out.csv"), "norms": str(secret)}
    assert job.page("scores", slot="people", **hostile).endswith(" 3 scans")
    assert list(tmp_path.iterdir()) == [secret]
    assert job.open("files/people", {"remove": "../scores.csv"}).status_code == 200
    assert job.open("download/..%2f..%2fsecret.csv").status_code == 404


def test_only_this_browser_gets_in(served):
    job, (address, app) = Job(served, "score"), served
    stranger = app.test_client()
    for page in ("/", "/?token=wrong", "/?token=é", "/static/app.css", job.path):
        assert stranger.get(page, base_url=job.base).status_code == 403
    assert stranger.get(address, headers={"Host": "other.test"}).status_code == 403
    for header in ({"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
        assert job.open("delete", {}, headers=header).status_code == 403
    headers = stranger.get(address).headers
    assert {"HttpOnly", "SameSite=Strict"} <= set(headers["Set-Cookie"].split("; "))
    assert headers["Cache-Control"] == "no-store"
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]


def test_an_upload_over_the_limit_is_refused(served, monkeypatch):
    job = Job(served, "build")
    monkeypatch.setitem(job.app.config, "MAX_CONTENT_LENGTH", 1000)
    response = job.open("files/cohort", {"files": (io.BytesIO(bytes(2000)), "a.csv")})
    assert (response.status_code, "500 MB" in response.text) == (413, True)


@pytest.fixture
def tab(browser, served):
    tab, faults = browser.new_page(viewport={"width": 1280, "height": 720}), []
    base = served[0].partition("/?")[0]
    tab.set_default_timeout(120_000)
    tab.on("request", lambda each: each.url.startswith((base, "data:")) or faults.append(each.url))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(error))
    tab.goto(served[0])
    yield tab
    assert not faults
    tab.close()


def press(tab, name):
    """By keyboard."""
    tab.locator("main :is(a, button)", has_text=name).first.press("Enter")


def drop(tab, slot, table, name="table.csv"):
    file = {"name": name, "mimeType": "text/csv", "buffer": as_bytes(table)}
    tab.locator(f"[data-upload$={slot}] input").first.set_input_files(file)
    tab.get_by_role("button", name="Remove").wait_for()


def test_scoring_in_a_browser(tab, young):
    table = young.assign(sex=young["sex"].map({"M": 1, "F": 2}))
    table.loc[5, ["id", "Left-Hippocampus"]] = [MARKUP, 2000]
    press(tab, "Score people")
    drop(tab, "people", table, f"{MARKUP}.csv")
    press(tab, "Score these people")
    for code, sex in enumerate("MF"):
        tab.locator("[name=means]:visible").nth(code).select_option(sex)
    press(tab, "Continue")
    shown = tab.locator("#people tbody tr:visible th")
    assert shown.first.inner_text() == MARKUP
    press(tab, "Age")
    assert shown.all_inner_texts() == list(table.sort_values("age", kind="stable")["id"])
    tab.get_by_role("searchbox").fill("left hippo")
    assert shown.all_inner_texts() == [MARKUP]
    press(tab, "onerror")
    assert "Left hippocampus" in tab.frame_locator("iframe").locator(".verdict").inner_text()
    tab.go_back()
    tab.reload()
    assert shown.count() == len(table)


def test_norms_and_charts_from_a_browser_are_the_command_lines(
    tab, served, study, tmp_path, monkeypatch
):
    press(tab, "Build norms")
    drop(tab, "cohort", study.assign(**{"5th-Ventricle": 0}))
    press(tab, "Look at the data")
    assert NAMES[1] in tab.locator("p", has_text="Norms will be built for").inner_text()
    assert tab.get_by_role("checkbox", name="control (300)").is_checked()
    assert not tab.get_by_role("checkbox", name="patient (12)").is_checked()
    for code, sex in enumerate("MF"):
        tab.locator("[name=means]:visible").nth(code).select_option(sex)
    press(tab, "Build the norms")
    assert "2 of the 3 measures. Not fitted" in tab.locator(".verdict.caution").inner_text()
    job = Job(served, "build")
    job.path = urlsplit(tab.url).path.removesuffix("model")
    job.page("model")
    job.reproduce(tmp_path, monkeypatch)
    ours = centile.load(io.BytesIO(job.open("download/norms.centile").data))
    pd.testing.assert_frame_equal(ours.curves(), centile.load("norms.centile").curves())
    assert ours.people == 300

    press(tab, "Explore their charts")
    tab.get_by_role("searchbox").fill("thal")
    tab.get_by_alt_text("Centile chart of Left thalamus").wait_for()
    tab.locator("[data-measure=Right-Hippocampus]").first.dispatch_event("click")
    tab.get_by_label("Female").check()
    tab.get_by_role("slider").press("End")
    size = tab.get_by_role("slider").input_value()
    wanted = f"Right-Hippocampus --at icv={size} --at sex=F"
    tab.locator("#chart pre", has_text=wanted).wait_for(state="attached")
    tab.reload()
    assert wanted in tab.locator("#chart pre").text_content()
    job.path, query = tab.url.removeprefix(job.base).split("charts")
    job.page("charts" + query)
    job.reproduce(tmp_path, monkeypatch)
    assert job.open("charts/curves.csv" + query).data == (tmp_path / "curves.csv").read_bytes()


def test_a_note_has_no_status_code(served, young):
    job = Job(served, "build", cohort={"a.csv": young.assign(**{"5th-Ventricle": 0})})
    job.page("check", go=1)
    assert "every value is the same: 5th-Ventricle" in job.text


def request(address, method="GET", path="/"):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    connection.request(method, f"{path}?{parts.query}")
    with connection.getresponse() as response:
        return response.status


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.mark.skipif(os.name != "posix", reason="It sends a signal")
def test_the_command_deletes_everything_when_it_is_told_to_stop(tmp_path):
    words = [
        sys.executable,
        "-m",
        "centile",
        "app",
        "--no-browser",
        "--port",
        str(port := free_port()),
    ]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith(f"http://127.0.0.1:{port}/?token=")
            assert request(address, path="/new/score") == 303
            assert list(tmp_path.glob("centile-app-*/*"))
        finally:
            process.send_signal(signal.SIGTERM)
    assert (process.returncode, list(tmp_path.iterdir())) == (0, [])


def test_the_function_opens_a_browser_and_ends_at_the_stop_button(monkeypatch, capsys):
    opened, port = [], free_port()
    monkeypatch.setattr(pool, "WARM", 0)
    monkeypatch.setattr(webbrowser, "open", lambda to: opened.append(request(to, "POST", "/stop")))
    (thread := threading.Thread(target=centile.app, kwargs={"port": port}, daemon=True)).start()
    thread.join(60)
    assert (thread.is_alive(), opened) == (False, [200])
    assert f":{port}/?token=" in capsys.readouterr().out


def test_a_taken_port_and_a_missing_extra_say_what_to_do(served, monkeypatch, capsys):
    assert main(["app", "--port", str(urlsplit(served[0]).port)]) == 2
    monkeypatch.setitem(sys.modules, "flask", None)
    assert main(["app"]) == 2
    assert re.search(r"is taken.*pip install .centile\[app\]", capsys.readouterr().err, re.DOTALL)


def test_cancelling_ends_the_process(served, young):
    many = young.sample(300, replace=True, random_state=0).assign(id=range(300))
    job = Job(served, "score", people={"a.csv": many})
    job.page("scores", scored="people")
    job.open("reports", {})
    run = job.app.extensions["desk"].jobs[job.path.strip("/")].runs["reports"]
    process = run.worker.process
    assert process.poll() is None
    assert job.open("reports/cancel", {}, follow_redirects=True).request.path.endswith("/scores")
    assert process.poll() is not None
