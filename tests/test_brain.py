"""The outlines of the atlases, and which measure each one shows."""

import re
from importlib import resources

import numpy as np
import pytest
from matplotlib.path import Path

from centile.data import atlases
from centile.reports.brains import brains


def names(words):
    return [word.split("/")[0] for word in words.split()]


def both_sides(structures, ending=""):
    return [f"{side}_{name}{ending}" for side in ("lh", "rh") for name in structures]


PAIRED = names("""
    Thalamus Caudate Putamen Pallidum Hippocampus Amygdala Accumbens VentralDC Lateral-Ventricle
    choroid-plexus Cerebellum-Cortex Cerebellum-White-Matter
""")
MIDLINE = names("""
    Brain-Stem CSF 3rd-Ventricle 4th-Ventricle Optic-Chiasm
    CC_Posterior CC_Mid_Posterior CC_Central CC_Mid_Anterior CC_Anterior
""")
DK = both_sides(names(atlases.DK), "_thickness")
DESTRIEUX = both_sides(names(atlases.DESTRIEUX), "_area")


def corners(path):
    rings = [np.array(re.findall(r"-?\d+", ring), dtype=int) for ring in path.split("z")[:-1]]
    return np.concatenate([ring.reshape(-1, 2).cumsum(axis=0) for ring in rings])


def points(measure):
    (brain,) = brains([measure])
    (path,) = [path for path, position in brain.shapes if position == 0]
    return corners(path)


def centre(measure, view):
    """The middle of the part of a region that is nearest to a view's caption."""
    (brain,) = brains([measure])
    captions = {text: x for x, y, text in brain.labels if y > brain.height / 2}
    drawn = points(measure)
    nearest = abs(drawn[:, :1] - list(captions.values())).argmin(axis=1)
    return drawn[nearest == list(captions).index(view)].mean(axis=0)


@pytest.mark.parametrize("measures", [DK, DESTRIEUX, both_sides(PAIRED) + MIDLINE])
def test_each_region_has_one_shape_inside_the_picture(measures):
    (brain,) = brains(measures)
    shown = [position for _, position in brain.shapes if position is not None]
    assert sorted(shown) == list(range(len(measures)))
    drawn = np.concatenate([corners(path) for path, _ in brain.shapes])
    assert ((drawn >= 0) & (drawn <= [brain.width, brain.height])).all()


@pytest.mark.parametrize("measures", [DK, DESTRIEUX])
def test_cortex_lies_over_the_captions_of_its_side(measures):
    (brain,) = brains(measures)
    middle = brain.width / 2
    assert all((x < middle) == text.startswith("Left") for x, _, text in brain.labels)
    for name in measures:
        assert ((points(name)[:, 0] < middle) == name.startswith("lh")).all(), name


@pytest.mark.parametrize("structure", ["Putamen", "Hippocampus", "Cerebellum-Cortex"])
@pytest.mark.parametrize("side", ["Left", "Right"])
def test_slices_mark_their_sides(side, structure):
    (brain,) = brains([f"{side}-{structure}"])
    marks = [(x, text) for x, _, text in brain.labels if text in ("Left", "Right")]
    drawn = points(f"{side}-{structure}")[:, :1]
    nearest = abs(drawn - [x for x, _ in marks]).argmin(axis=1)
    assert np.mean([marks[mark][1] == side for mark in nearest]) > 0.9


@pytest.mark.parametrize(
    ("view", "front_to_back"),
    [
        ("lateral", "parsopercularis precentral postcentral supramarginal lateraloccipital"),
        ("lateral", "G_front_middle G_precentral S_central G_postcentral S_postcentral"),
        ("medial", "rostralanteriorcingulate posteriorcingulate precuneus cuneus"),
        ("medial", "G_and_S_cingul-Ant G_and_S_cingul-Mid-Post G_precuneus G_cuneus"),
    ],
)
def test_regions_are_in_anatomical_order(view, front_to_back):
    # Seen from outside, the left hemisphere faces left.
    backwards = 1 if view == "lateral" else -1
    for side, sign in [("Left", backwards), ("Right", -backwards)]:
        across = [centre(f"{side}_{name}", f"{side} {view}")[0] for name in front_to_back.split()]
        assert (sign * np.diff(across) > 0).all()


def test_up_is_up():
    assert points("lh_paracentral")[:, 1].max() < points("lh_entorhinal")[:, 1].min()
    assert points("CC_Central")[:, 1].max() < points("Brain-Stem")[:, 1].min()


def test_each_atlas_and_kind_has_its_own_picture():
    measures = names("""
        age lh_cuneus_thickness lh_cuneus_area R_insula_thickavg lh_cuneus_DKT_thickness
        lh_cuneus_pial_area rh_G&S_cingul-Ant_volume Lhippo lh_insula L_cuneus_thickavg
    """)
    shown = {brain.title: {at for _, at in brain.shapes} - {None} for brain in brains(measures)}
    assert shown == {
        "Desikan-Killiany thickness": {1, 3},
        "Desikan-Killiany area": {2},
        "Desikan-Killiany-Tourville thickness": {4},
        "Desikan-Killiany pial area": {5},
        "Destrieux volume": {6},
        "Subcortical (aseg) volume": {7},
        "Desikan-Killiany": {8},
    }


THOMAS = names("2-AV 4-VA 5-VLa 6-VLP 7-VPL 8-Pul 9-LGN 10-MGN 11-CM 12-MD-Pf 13-Hb 14-MTT")
FREESURFER = names(atlases.SUBREGIONS[atlases.SUBREGIONS.index(" AV ") :])[:-1]


@pytest.mark.parametrize("nuclei", [THOMAS, FREESURFER])
def test_thalamic_nuclei_are_labelled_on_their_own_side_and_never_overlap(nuclei):
    measures = both_sides(nuclei)
    (brain,) = brains(measures)
    drawn = {
        measures[k]: Path(np.array(path.strip("Mz").split(), dtype=float).reshape(-1, 2))
        for path, k in brain.shapes
        if k is not None
    }
    assert sorted(drawn) == sorted(measures)
    grid = np.random.default_rng(0).uniform(0, [brain.width, brain.height], (5000, 2))
    assert np.sum([shape.contains_points(grid) for shape in drawn.values()], axis=0).max() == 1
    for name, shape in drawn.items():
        assert ((shape.vertices[:, 0] < brain.width / 2) == name.startswith("lh")).all()
        (label,) = [text for x, y, text in brain.labels if shape.contains_point((x, y - 5))]
        assert label[:3] in name


def test_another_tools_structure_takes_a_shape_that_is_free():
    (brain,) = brains(["Left-31-Put", "Left-Putamen", "Right-31-Put", "lh_Whole_hippocampus"])
    assert {k for _, k in brain.shapes} == {None, 1, 2, 3}


def test_names_with_no_shape_give_no_picture():
    assert brains([]) == []
    assert brains(["age", "backdrop", "eTIV", "lh_CA1", "Left-vessel", "Hippocampus"]) == []


def test_the_licence_is_beside_the_outlines():
    assert "PART B" in (resources.files("centile.reports") / "atlases.LICENSE").read_text()
