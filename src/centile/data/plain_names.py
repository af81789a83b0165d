"""What a reader calls each measure, where in the brain it belongs, and its likely unit."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from centile.data.regions import OTHER_BOUNDARIES, Region, region
from centile.data.sides import INDEX, SUM, derivation

# Each entry is a structure of atlases.py, its rough volume in ml if it is also reported in ml,
# and its name. A % stands for the structure's own label.
_TABLE = {
    "Whole brain": """
        ICV 1500 intracranial volume; sTIV 1500 segmented intracranial volume; BrainSeg 1200 brain
        with ventricles; BrainSegVolNotVent 1200 brain without ventricles; BrainSegVolNotVentSurf
        1200 brain without ventricles, from surfaces; TotalGray 650 total grey matter; Cortex 250
        cerebral cortex; CerebralWhiteMatter 230 cerebral white matter; SubCortGray 60 subcortical
        grey matter; SupraTentorial 1050 cerebrum with ventricles; SupraTentorialVolNotVent 1050
        cerebrum without ventricles; SupraTentorialVolNotVentVox 1050 cerebrum without ventricles,
        from voxels; MaskVol 1600 brain mask; BrainSegVol-to-eTIV brain's share of intracranial
        volume; MaskVol-to-eTIV brain mask's share of intracranial volume; MeanThickness mean
        cortical thickness; WhiteSurfArea cortical surface area; GMV 500 grey matter (GMV); WMV 480
        white matter (WMV); sGMV 60 subcortical grey matter (sGMV); TCV 1000 total cerebrum (TCV);
        meanCT2 mean thickness of the regions (meanCT2); totalSA2 total cortical area;
        DK_mean_thickness mean thickness of the regions; avg_thickness average thickness""",
    "Frontal lobe": """
        superiorfrontal superior frontal gyrus; rostralmiddlefrontal rostral middle frontal gyrus;
        caudalmiddlefrontal caudal middle frontal gyrus; parsopercularis pars opercularis;
        parstriangularis pars triangularis; parsorbitalis pars orbitalis; lateralorbitofrontal
        lateral orbitofrontal cortex; medialorbitofrontal medial orbitofrontal cortex; precentral
        precentral gyrus; paracentral paracentral lobule; frontalpole frontal pole;
        G_and_S_frontomargin frontomarginal gyrus and sulcus; G_and_S_paracentral paracentral lobule
        and sulcus; G_and_S_subcentral subcentral gyrus and sulci; G_and_S_transv_frontopol
        transverse frontopolar gyri and sulci; G_front_inf-Opercular opercular inferior frontal
        gyrus; G_front_inf-Orbital orbital inferior frontal gyrus; G_front_inf-Triangul triangular
        inferior frontal gyrus; G_front_middle middle frontal gyrus; G_front_sup superior frontal
        gyrus (Destrieux); G_orbital orbital gyri; G_precentral precentral gyrus (Destrieux);
        G_rectus straight gyrus; G_subcallosal subcallosal gyrus; Lat_Fis-ant-Horizont horizontal
        ramus of the lateral sulcus; Lat_Fis-ant-Vertical vertical ramus of the lateral sulcus;
        S_central central sulcus; S_front_inf inferior frontal sulcus; S_front_middle middle frontal
        sulcus; S_front_sup superior frontal sulcus; S_orbital-H_Shaped H-shaped orbital sulci;
        S_orbital_lateral lateral orbital sulcus; S_orbital_med-olfact olfactory sulcus;
        S_precentral-inf-part inferior precentral sulcus; S_precentral-sup-part superior precentral
        sulcus; S_suborbital suborbital sulcus""",
    "Parietal lobe": """
        postcentral postcentral gyrus; superiorparietal superior parietal lobule; inferiorparietal
        inferior parietal cortex; supramarginal supramarginal gyrus; precuneus precuneus;
        G_pariet_inf-Angular angular gyrus; G_pariet_inf-Supramar supramarginal gyrus (Destrieux);
        G_parietal_sup superior parietal lobule (Destrieux); G_postcentral postcentral gyrus
        (Destrieux); G_precuneus precuneus (Destrieux); Lat_Fis-post posterior ramus of the lateral
        sulcus; S_cingul-Marginalis marginal branch of the cingulate sulcus; S_interm_prim-Jensen
        sulcus of Jensen; S_intrapariet_and_P_trans intraparietal and transverse parietal sulci;
        S_postcentral postcentral sulcus; S_subparietal subparietal sulcus""",
    "Temporal lobe": """
        entorhinal entorhinal cortex; parahippocampal parahippocampal gyrus; fusiform fusiform
        gyrus; temporalpole temporal pole; superiortemporal superior temporal gyrus; middletemporal
        middle temporal gyrus; inferiortemporal inferior temporal gyrus; bankssts banks of the
        superior temporal sulcus; transversetemporal transverse temporal gyrus;
        G_oc-temp_lat-fusifor fusiform gyrus (Destrieux); G_oc-temp_med-Parahip parahippocampal
        gyrus (Destrieux); G_temp_sup-G_T_transv Heschl's gyrus; G_temp_sup-Lateral lateral superior
        temporal gyrus; G_temp_sup-Plan_polar planum polare; G_temp_sup-Plan_tempo planum temporale;
        G_temporal_inf inferior temporal gyrus (Destrieux); G_temporal_middle middle temporal gyrus
        (Destrieux); Pole_temporal temporal pole (Destrieux); S_collat_transv_ant anterior
        transverse collateral sulcus; S_oc-temp_lat lateral occipitotemporal sulcus;
        S_oc-temp_med_and_Lingual collateral and lingual sulci; S_temporal_inf inferior temporal
        sulcus; S_temporal_sup superior temporal sulcus; S_temporal_transverse transverse temporal
        sulcus""",
    "Occipital lobe": """
        lateraloccipital lateral occipital cortex; cuneus cuneus; pericalcarine pericalcarine
        cortex; lingual lingual gyrus; G_and_S_occipital_inf inferior occipital gyrus and sulcus;
        G_cuneus cuneus (Destrieux); G_oc-temp_med-Lingual lingual gyrus (Destrieux);
        G_occipital_middle middle occipital gyrus; G_occipital_sup superior occipital gyrus;
        Pole_occipital occipital pole; S_calcarine calcarine sulcus; S_collat_transv_post posterior
        transverse collateral sulcus; S_oc_middle_and_Lunatus middle occipital and lunate sulci;
        S_oc_sup_and_transversal superior and transverse occipital sulci; S_occipital_ant anterior
        occipital sulcus; S_parieto_occipital parieto-occipital sulcus""",
    "Cingulate cortex": """
        rostralanteriorcingulate rostral anterior cingulate; caudalanteriorcingulate caudal anterior
        cingulate; posteriorcingulate posterior cingulate; isthmuscingulate isthmus of the
        cingulate; G_and_S_cingul-Ant anterior cingulate; G_and_S_cingul-Mid-Ant anterior
        midcingulate; G_and_S_cingul-Mid-Post posterior midcingulate; G_cingul-Post-dorsal dorsal
        posterior cingulate; G_cingul-Post-ventral ventral posterior cingulate; S_pericallosal
        pericallosal sulcus""",
    "Insula": """
        insula insula; G_Ins_lg_and_S_cent_ins long insular gyrus and central insular sulcus;
        G_insular_short short insular gyri; S_circular_insula_ant anterior circular sulcus of the
        insula; S_circular_insula_inf inferior circular sulcus of the insula; S_circular_insula_sup
        superior circular sulcus of the insula""",
    "Deep grey matter": """
        Hippocampus 4 hippocampus; Amygdala 1.6 amygdala; Thalamus 7.5 thalamus; Caudate 3.7
        caudate; Putamen 5 putamen; Pallidum 1.8 pallidum; Accumbens 0.6 nucleus accumbens;
        VentralDC 4 ventral diencephalon; 26-Acc 0.6 nucleus accumbens (%); 27-Cau 3.7 caudate (%);
        28-Cla claustrum (%); 29-GPe external pallidum (%); 30-GPi internal pallidum (%); 31-Put 5
        putamen (%); 32-RN red nucleus (%); 33-GP 1.8 pallidum (%); 34-Amy 1.6 amygdala (%)""",
    "Thalamic nuclei": """
        Whole_thalamus 7 whole thalamus; AV anteroventral nucleus (%); LD laterodorsal nucleus (%);
        LP lateral posterior nucleus (%); VA ventral anterior nucleus (%); VAmc magnocellular
        ventral anterior nucleus (%); VLa ventral lateral anterior nucleus (%); VLp ventral lateral
        posterior nucleus (%); VPL ventral posterolateral nucleus (%); VM ventromedial nucleus (%);
        CeM central medial nucleus (%); CL central lateral nucleus (%); Pc paracentral nucleus (%);
        CM centromedian nucleus (%); Pf parafascicular nucleus (%); Pt paratenial nucleus (%);
        MV(Re) nucleus reuniens (MV-Re); MDm medial mediodorsal nucleus (%); MDl lateral mediodorsal
        nucleus (%); LGN lateral geniculate nucleus (%); MGN medial geniculate nucleus (%); L-Sg
        limitans-suprageniculate nucleus (%); PuA anterior pulvinar (%); PuM medial pulvinar (%);
        PuL lateral pulvinar (%); PuI inferior pulvinar (%); 1-THALAMUS 6 whole thalamus (%); 2-AV
        anteroventral nucleus (%); 4-VA ventral anterior nucleus (%); 5-VLa ventral lateral anterior
        nucleus (%); 6-VLP ventral lateral posterior nucleus (%); 6_VLPd dorsal part of VLP (%);
        6_VLPv ventral part of VLP (%); 7-VPL ventral posterolateral nucleus (%); 4567-VL 1.6
        ventral nuclei (%); 8-Pul 1.4 pulvinar (%); 9-LGN lateral geniculate nucleus (%); 10-MGN
        medial geniculate nucleus (%); 11-CM centromedian nucleus (%); 12-MD-Pf
        mediodorsal-parafascicular nucleus (%); 13-Hb habenula (%); 14-MTT mammillothalamic tract
        (%)""",
    "Hippocampal subfields": """
        Whole_hippocampus 3.5 whole hippocampus; Whole_hippocampal_head 1.7 hippocampal head;
        Whole_hippocampal_body 1.2 hippocampal body; Hippocampal_tail hippocampal tail; CA1 %;
        CA1-head CA1 head; CA1-body CA1 body; CA3 CA2/3; CA3-head CA2/3 head; CA3-body CA2/3 body;
        CA4 %; CA4-head CA4 head; CA4-body CA4 body; GC-ML-DG dentate gyrus; GC-ML-DG-head dentate
        gyrus head; GC-ML-DG-body dentate gyrus body; subiculum %; subiculum-head subiculum head;
        subiculum-body subiculum body; presubiculum %; presubiculum-head presubiculum head;
        presubiculum-body presubiculum body; parasubiculum %; molecular_layer_HP molecular layer;
        molecular_layer_HP-head molecular layer head; molecular_layer_HP-body molecular layer body;
        fimbria %; HATA hippocampus-amygdala transition area; hippocampal-fissure hippocampal
        fissure""",
    "Amygdala nuclei": """
        Whole_amygdala 1.7 whole amygdala; Lateral-nucleus lateral amygdala nucleus; Basal-nucleus
        basal amygdala nucleus; Accessory-Basal-nucleus accessory basal amygdala nucleus;
        Central-nucleus central amygdala nucleus; Medial-nucleus medial amygdala nucleus;
        Cortical-nucleus cortical amygdala nucleus; Paralaminar-nucleus paralaminar amygdala
        nucleus; Anterior-amygdaloid-area-AAA anterior amygdaloid area; Corticoamygdaloid-transitio
        corticoamygdaloid transition area""",
    "Cerebellum and brainstem": """
        Cerebellum-Cortex 55 cerebellar cortex; Cerebellum-White-Matter 15 cerebellar white matter;
        Brain-Stem 21 brainstem; Whole_brainstem 26 whole brainstem; Midbrain 6 midbrain; Pons 15
        pons; Medulla 4.5 medulla; SCP superior cerebellar peduncles""",
    "White matter": """
        CC_Anterior 0.9 anterior corpus callosum; CC_Mid_Anterior 0.5 mid-anterior corpus callosum;
        CC_Central 0.5 central corpus callosum; CC_Mid_Posterior 0.5 mid-posterior corpus callosum;
        CC_Posterior 1 posterior corpus callosum; Optic-Chiasm optic chiasm; WM-hypointensities 2
        white matter hypointensities""",
    "Ventricles and fluid": """
        Lateral-Ventricle 10 lateral ventricle; Inf-Lat-Vent 0.4 temporal horn; 3rd-Ventricle 1
        third ventricle; 4th-Ventricle 1.8 fourth ventricle; 5th-Ventricle cavum of the septum
        pellucidum; VentVol 22 all ventricles; VentricleChoroid 22 ventricles and choroid plexus;
        choroid-plexus 0.7 choroid plexus; csf 300 cerebrospinal fluid around the brain; CSF 1
        cerebrospinal fluid (aseg label); Ventricles 20 ventricles""",
    "Other": "vessel vessels of the basal ganglia; non-WM-hypointensities other hypointensities",
}
GROUPS = tuple(_TABLE)
"""In the order in which a page lists them."""
UNITS = {"thickness": ("mm", 0.5, 6), "area": ("mm²", 20, 1e6), "volume": ("mm³", 2, 3e6)}
"""Each kind's usual unit, and the typical values that are believable in it."""
DESTRIEUX = " (Destrieux)"
_CORTICAL = ("DK", "Destrieux", *OTHER_BOUNDARIES)
_TOTALS = {
    name: Region(name, None, kind, "global")
    for kind, names in {
        "volume": "GMV WMV sGMV TCV Ventricles",
        "thickness": "meanCT2 DK_mean_thickness avg_thickness",
        "area": "totalSA2",
    }.items()
    for name in names.split()
}
"""Those of published charts. They are not in the vocabulary, as tools differ on what they hold."""
_LEAST_CORTEX = 100
"""No region of the cortex has fewer mm³, or as many ml."""


class _Entry(NamedTuple):
    name: str
    group: str
    ml: float | None


@cache
def _entries() -> dict[str, _Entry]:
    entries = {}
    for group, text in _TABLE.items():
        for structure, *words in map(str.split, text.split(";")):
            ml = float(words.pop(0)) if words[0][0].isdigit() else None
            entries[structure] = _Entry(" ".join(words).replace("%", structure), group, ml)
    return entries


def _region(measure: str) -> Region | None:
    """LI(x) and Sum(x) have the region of x, with no side."""
    if not (derived := derivation(measure)):
        return region(measure) or _TOTALS.get(measure)
    known = region(f"Left-{derived[1]}")
    return known and known._replace(side=None)


def _structure(known: Region) -> str:
    return _entries()[known.structure].name + f" ({known.atlas})" * (
        known.atlas in OTHER_BOUNDARIES
    )


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]


def structure_name(measure: str) -> str:
    """As in 'Superior frontal gyrus', with no side or kind."""
    if known := _region(measure):
        return _capital(_structure(known))
    return derived[1] if (derived := derivation(measure)) else measure


def plain_name(measure: str) -> str:
    """As in 'Left superior frontal gyrus, thickness'. An unknown name stays as it is."""
    if derived := derivation(measure):
        return f"{pair_name(derived[1])}, {'asymmetry' if derived[0] == INDEX else 'left + right'}"
    return _named(known) if (known := _region(measure)) else measure


def pair_name(pair: str) -> str:
    """Of a left and right pair, which sides.py names without a side."""
    return _named(known) if (known := _region(f"{SUM}({pair})")) else pair


def _named(known: Region) -> str:
    # Only a region of the cortex is measured in several ways.
    kind = f", {known.kind}" if known.kind and known.atlas in _CORTICAL else ""
    return _capital(f"{known.side or ''} {_structure(known)}{kind}".lstrip())


def plain_names(measures: Iterable[str]) -> dict[str, str]:
    """Columns that would share a plain name keep their own. Destrieux is named only beside DK."""
    names = {measure: plain_name(measure) for measure in measures}
    if not any(
        known.atlas in ("DK", *OTHER_BOUNDARIES) for known in filter(None, map(_region, names))
    ):
        names = {
            key: name if key == name else name.replace(DESTRIEUX, "") for key, name in names.items()
        }
    uses = Counter(names.values())
    return {measure: name if uses[name] == 1 else measure for measure, name in names.items()}


def with_unit(words: str, measure: str, typical: float) -> str:
    """As in 'value (mm³)'."""
    return f"{words} ({unit})" if (unit := unit_of(measure, typical)) else words


def group_of(measure: str) -> str:
    """One of GROUPS."""
    return _entries()[known.structure].group if (known := _region(measure)) else GROUPS[-1]


def unit_of(measure: str, typical: float) -> str:
    """Tables do not state units, so this is told from a typical value. Empty if it cannot be."""
    known, derived = _region(measure), derivation(measure)
    if not known or not known.kind or "-to-" in known.structure or (derived and INDEX in derived):
        return ""
    unit, low, high = UNITS[known.kind]
    if ml := _entries()[known.structure].ml:
        # Narrow enough to leave out a percentage of head size, which is 15 times smaller.
        if ml / 4 <= typical <= 6 * ml:
            return "ml"
        low = 30 * ml
    elif known.kind == "volume" and known.atlas in _CORTICAL:
        low = _LEAST_CORTEX
    return unit if low <= typical <= high * (2 if derived else 1) else ""
