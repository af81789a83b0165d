"""The names, groups and units that pages show."""

from collections import Counter

import pytest

from centile.data import atlases
from centile.data.plain_names import GROUPS, group_of, plain_name, structure_name, unit_of

LISTS = [words for words in vars(atlases).items() if words[0].isupper() and type(words[1]) is str]
STRUCTURES = [word.split("/")[0] for _, words in LISTS for word in words.split()]


def test_every_structure_has_a_name_of_its_own_and_a_group():
    measures = [f"Left-{name}" for name in [*STRUCTURES, "MeanThickness", "WhiteSurfArea"]]
    assert len(measures) > 240
    assert [name for name in measures if plain_name(name) == name] == []
    names = Counter(structure_name(name).casefold() for name in [*measures, "csf"])
    assert [name for name, count in names.items() if count > 1] == []
    assert {group_of(name) for name in measures} == set(GROUPS)
    assert sum(group_of(name) == "Other" for name in measures) == 2


@pytest.mark.parametrize(
    ("measure", "name", "group"),
    [
        ("Left-Hippocampus", "Left hippocampus", "Deep grey matter"),
        ("L_superiorfrontal_thickavg", "Left superior frontal gyrus, thickness", "Frontal lobe"),
        ("rh_cuneus_DKT_area", "Right cuneus (DKT), area", "Occipital lobe"),
        ("rh_G&S_cingul-Ant_volume", "Right anterior cingulate, volume", "Cingulate cortex"),
        ("Right-CA1", "Right CA1", "Hippocampal subfields"),
        ("left_8-Pul", "Left pulvinar (8-Pul)", "Thalamic nuclei"),
        ("eTIV", "Intracranial volume", "Whole brain"),
        ("LI(AV)", "Anteroventral nucleus (AV), asymmetry", "Thalamic nuclei"),
        ("Sum(insula_area)", "Insula, area, left + right", "Insula"),
        ("LI(grip)", "grip, asymmetry", "Other"),
        ("grip_strength", "grip_strength", "Other"),
    ],
)
def test_names_read_plainly(measure, name, group):
    assert (plain_name(measure), group_of(measure)) == (name, group)


@pytest.mark.parametrize(
    ("measure", "typical", "unit"),
    [
        ("Left-Hippocampus", 4100, "mm³"),
        ("Left-Hippocampus", 4.1, "ml"),
        ("Left-Hippocampus", 0.27, ""),
        ("eTIV", 1450, "ml"),
        ("eTIV", 1.45e6, "mm³"),
        ("Left-Pc", 4, "mm³"),
        ("lh_superiorfrontal_volume", 22, ""),
        ("lh_insula_thickness", 3, "mm"),
        ("Sum(insula_thickness)", 6.2, "mm"),
        ("lh_insula_area", 2200, "mm²"),
        ("lh_insula", 3, ""),
        ("LI(Hippocampus)", 1, ""),
        ("BrainSegVol-to-eTIV", 75, ""),
        ("Left-Putamen", float("nan"), ""),
        ("grip", 30, ""),
    ],
)
def test_a_unit_is_given_only_where_the_typical_value_tells_it(measure, typical, unit):
    assert unit_of(measure, typical) == unit
