"""PCN's charts. The synthetic ones are fitted here by the published formulas, with SciPy."""

import io
import os
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.interpolate import BSpline

import centile
from centile.cli import main
from centile.io import pickles

SITES = ["oslo", "Cam", "bonn", "ABCD_2", "ABCD_10", "york"]
SHIFTS = np.array([2.0, 3.0, 4.0, 2.5, 3.5, 3.0])
KNOTS = np.r_[[-5] * 3, np.linspace(-5, 110, 5), [110] * 3]
RAN = []


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __setstate__(self, state):
        RAN.append(self)


NormBLR, BLR, WarpSinArcsinh = (
    type(name, (Plain,), {"__module__": __name__}) for name in ("NormBLR", "BLR", "WarpSinArcsinh")
)


def design(age, male, site, knots=KNOTS):
    indicators = np.asarray(site)[:, None] == np.array(sorted(SITES))
    splines = BSpline.design_matrix(np.asarray(age, float), knots, 3).toarray()
    return np.column_stack([np.ones(len(age)), age, male, indicators, splines])


class Chart:
    """The sites lie about 3 noise SDs to one side, and their ages fill 10 to 70."""

    def __init__(self, size=2.5, b=1.5, skew=0.25, knots=KNOTS):
        rng, n = np.random.default_rng(0), 1200
        self.b, self.skew, which = b, skew, np.arange(n) % len(SITES)
        age, male = np.linspace(10, 70, n), rng.integers(0, 2, n)
        self.noise = (self.warp(size * 1.05) - self.warp(size)) / 2
        w = self.warp(size) + self.noise * (SHIFTS[which] + male - age / 40 + rng.normal(size=n))
        x = design(age, male, np.array(SITES)[which], knots)
        self.A = x.T @ x / self.noise**2 + np.eye(x.shape[1])
        self.m, self.y = np.linalg.solve(self.A, x.T @ w / self.noise**2), self.unwarp(w)

    def warp(self, y):
        return np.sinh(self.b * (np.arcsinh(y) + self.skew))

    def unwarp(self, w):
        return np.sinh(np.arcsinh(w) / self.b - self.skew)

    def predict(self, x):
        """The warped mean, and its standard error."""
        return x @ self.m, np.sqrt(np.sum(x * np.linalg.solve(self.A, x.T).T, axis=1))

    def files(self, **changes):
        hyp = np.array([2 * np.log(self.b / self.noise), self.skew, np.log(self.b), -0.1])
        fields = {"hyp": hyp, "m": self.m, "A": np.asfortranarray(self.A), "N": len(self.y)}
        fields |= {"warp": WarpSinArcsinh(n_params=2), "warp_reparam": True, "nlZ": np.float64(1)}
        summary = {
            "mean_resp": [self.y.mean(keepdims=True)],
            "std_resp": [self.y.std(keepdims=True)],
        }
        summary |= {"inscaler": "None", "outscaler": "None"}
        fit = NormBLR(blr=BLR(**fields | changes))
        return {
            "NM_0_0_estimate.pkl": pickle.dumps(fit, 4),
            "meta_data.md": pickle.dumps(summary, 4),
        }


def zipped(path, measures, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for measure, files in measures.items():
            for name, content in files.items():
                archive.writestr(f"{path.stem}/{measure}/Models/{name}", content)
    return path


@pytest.fixture(scope="module")
def chart():
    return Chart()


@pytest.fixture
def folder(tmp_path, chart):
    (tmp_path / "site_ids_6.txt").write_text("\n".join(SITES))
    zipped(tmp_path / "thick.zip", {"L_cuneus": chart.files()})
    return tmp_path


def test_scores_and_intervals_follow_the_published_formula(folder, chart):
    area = Chart(1500, 0.35, -0.05)
    zipped(folder / "set_sa_DK.zip", {"L_cuneus": area.files()})
    assert main(["import", str(folder), "-o", str(folder / "m")]) == 0
    model = centile.load(folder / "m")
    assert model.measures == ["lh_cuneus_area", "lh_cuneus_thickness"]
    assert not RAN
    age, male, z = np.linspace(11, 69, 6), np.arange(6) % 2, np.linspace(-3, 3, 6)
    people = pd.DataFrame({"age": age, "sex": np.array(["F", "M"])[male]})
    people["site"] = ["published:" + site for site in SITES]
    for name, each in {"L_cuneus_surfavg": area, "L_cuneus_thickavg": chart}.items():
        mean, error = each.predict(design(age, male, SITES))
        values = each.unwarp(mean + z * np.hypot(each.noise, error))
        assert model.score(people.assign(**{name: values})).z.tolist() == pytest.approx(z, abs=1e-6)
        middle = model.score(people.assign(**{name: each.unwarp(mean)}))
        high = 100 * stats.norm.cdf(1.959964 * error / each.noise)
        assert middle.centile_high.tolist() == pytest.approx(high, abs=1e-3)


def test_an_unknown_site_is_centred_on_the_mean_of_the_sites(folder, chart):
    model = centile.import_model(folder / "thick.zip")
    everywhere = design(np.full(6, 40), np.zeros(6), SITES)
    (mean,), (error,) = chart.predict(everywhere.mean(axis=0, keepdims=True))
    values = chart.unwarp(mean + np.array([0, chart.noise]))
    people = pd.DataFrame({"age": 40, "sex": "F", "lh_cuneus_thickness": values})
    expected = [0, chart.noise / np.hypot(chart.noise, error)]
    assert model.score(people, new_sites="average").z.tolist() == pytest.approx(expected, abs=1e-6)
    # The sites' SD is 0.71 of the noise's.
    anywhere = model.score(people, new_sites="population").z
    assert anywhere.tolist() == pytest.approx([0, 1 / np.hypot(1, 0.71)], abs=0.04)

    noise = np.random.default_rng(1).normal(2, 1, 300) * chart.noise
    local = pd.DataFrame({"age": 40, "sex": "F", "lh_cuneus_thickness": chart.unwarp(mean + noise)})
    z = model.adapt(local).score(local).z
    assert [z.mean(), z.std()] == pytest.approx([0, 1], abs=0.05)


def test_only_the_ages_of_the_reference_are_scored(folder):
    people = pd.DataFrame({"age": [8, 11, 69, 72], "sex": "F", "lh_cuneus_thickness": 2.6})
    status = centile.import_model(folder).score(people).status
    assert status.tolist() == ["out_of_range", "ok", "ok", "out_of_range"]


def test_a_broken_chart_gives_no_scores_and_spoils_no_other(folder, chart):
    measures = {
        "L_cuneus": chart.files(),
        "L_insula": chart.files(m=chart.m * 1.2),
        "L_lingual": chart.files(m=chart.m * np.nan),
        "Left-vessel": chart.files(),
    }
    centile.import_model(zipped(folder / "thick.zip", measures)).save(folder / "m")
    model = centile.load(folder / "m")
    scores = model.score(
        pd.DataFrame({"age": [40], "sex": "F"} | dict.fromkeys(model.measures, 2.6))
    )
    assert scores.status.tolist() == ["ok", "poor_fit", "not_converged", "not_positive"]
    assert scores.z.notna().tolist() == [True, False, False, False]


def test_each_zip_finds_its_list_of_sites(folder, tmp_path_factory):
    other, charts = tmp_path_factory.mktemp("lists"), folder / "thick.zip"
    (other / "short.txt").write_text("a\nb\n")
    (other / "mine.txt").write_text("\r\n".join("fedcba") + "\r\n\r\n", encoding="utf-8-sig")
    model = centile.import_model(
        other / "short.txt", io.BytesIO(charts.read_bytes()), other / "mine.txt"
    )
    assert model.sites.site.tolist() == [f"published:{site}" for site in "abcdef"]
    assert model.submodels[0].credit.name == "pcn"
    for sources, cause in [
        ([charts, other / "short.txt"], "list of its 6 sites.*short.txt names 2"),
        ([charts, other / "mine.txt", folder / "site_ids_6.txt"], "just its own list"),
        ([charts.rename(other / "thick.zip")], "list of its 6 sites"),
        ([folder / "site_ids_6.txt"], "Name the zip file"),
    ]:
        zipped(charts, {"L_cuneus": Chart().files()})
        with pytest.raises(centile.InputError, match=cause):
            centile.import_model(*sources)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_that_names_anything_else_is_refused_and_does_not_run(folder, chart):
    files = chart.files(extra=MakesFolder(mark := folder / "mark"))
    with pytest.raises(centile.InputError, match=r"refused.*mkdir"):
        centile.import_model(zipped(folder / "thick.zip", {"L_cuneus": files}))
    assert not mark.exists()
    pickle.loads(pickle.dumps(MakesFolder(mark)))
    assert mark.exists()


@pytest.mark.parametrize(
    "extra", [np.array([1, None]), np.zeros(1, [("a", object)]), np.array(["text"]), np.load]
)
def test_only_arrays_of_plain_numbers_are_read(folder, chart, extra):
    with pytest.raises(centile.InputError, match="refused"):
        centile.import_model(zipped(folder / "thick.zip", {"L_cuneus": chart.files(extra=extra)}))


def test_other_zips_are_refused(folder, chart, monkeypatch):
    good, path, fit = chart.files(), folder / "thick.zip", "NM_0_0_estimate.pkl"
    for files, cause in [
        ({"notes.txt": b""}, "not a set of PCN"),
        (good | {fit: good[fit][:-30]}, "damaged"),
        (good | {fit: pickle.dumps([1])}, "not a PCN brain chart"),
        (good | {fit: b"\x80\x04Nr\xff\xff\xff\x00."}, "refused.*LONG_BINPUT"),
        (good | {fit: bytes(2**24 + 1)}, "over the limit of 16 MB"),
        (chart.files(warp=None), "another warp"),
        (Chart(knots=KNOTS * 0.9).files(), "another design"),
        (chart.files(m=chart.m * 2), "None of the charts"),
    ]:
        with pytest.raises(centile.InputError, match=cause):
            centile.import_model(zipped(path, {"L_cuneus": files}))
    with pytest.raises(centile.InputError, match="usual way"):
        centile.import_model(zipped(path, {"L_cuneus": good}, zipfile.ZIP_BZIP2))
    path.write_bytes(zipped(path, {"L_cuneus": good}).read_bytes()[:-40])
    with pytest.raises(centile.InputError, match="cut short"):
        centile.import_model(path)
    monkeypatch.setattr(pickles, "LARGEST_ZIP", len(good[fit]))
    with pytest.raises(centile.InputError, match="once unpacked"):
        centile.import_model(zipped(path, {"L_cuneus": good}))


@pytest.fixture(scope="module")
def pcn(shared):
    return centile.import_model(*sorted((shared / "data/published_models/pcn").iterdir()))


def test_the_real_charts_give_pcntoolkits_scores(pcn, shared):
    table = pd.read_csv(shared / "reference/pcn_braincharts.csv")
    endings = {"lifespan_DK_46K_59sites": "_thickness", "lifespan_sa_DK_46K_59sites": "_area"}
    for (model, name), rows in table.groupby(["model", "measure"]):
        people = rows[["age", "sex"]].assign(site="published:" + rows.site)
        people[name + endings.get(model, "")] = rows.value
        z = pcn.score(people, sex_codes="0=F,1=M").z
        assert z.tolist() == pytest.approx(rows.z.tolist(), abs=1e-5)
    assert len(pcn.measures) == 326
    assert pcn.summary().query("status != 'ok'").measure.tolist() == ["Left-vessel", "Right-vessel"]


def test_enigmas_sample_is_scored_with_only_its_sex_codes(pcn, shared, caplog):
    folder = shared / "data/formats/enigma/toolbox_epilepsy"
    scores = pcn.score(folder, sex_codes="1=M,2=F", new_sites="population")
    assert (scores.status == "ok").all()
    names = scores.measure.drop_duplicates()
    kinds = ("_thickavg$", "_surfavg$", "^[LR](thal|caud|put|pal|hippo|amyg|accumb|LatVent)$")
    assert [sum(bool(re.search(kind, name)) for name in names) for kind in kinds] == [68, 68, 16]
    assert scores.query("Dx == 0").z.abs().gt(1.96).mean() < 0.08
    assert "WARNING" not in caplog.text


def test_dkt_and_synthsegs_parcels_are_not_taken_for_dk(pcn, shared):
    for sample in ("fastsurfer/OAS1_0001", "synthseg/parc/volumes.csv"):
        names = pcn.score(shared / "data/formats" / sample, set={"age": 70, "sex": "F"}).measure
        assert len(names) > 25
        assert not names.str.contains("cuneus|^csf").any()
