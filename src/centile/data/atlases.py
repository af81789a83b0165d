"""The structures of each atlas. Within a word, / separates spellings; the first is the name."""

# Desikan-Killiany. DKT uses all but three of these names for other boundaries.
DK = """
    bankssts caudalanteriorcingulate caudalmiddlefrontal cuneus entorhinal/entorhil frontalpole
    fusiform inferiorparietal inferiortemporal insula isthmuscingulate lateraloccipital
    lateralorbitofrontal lingual medialorbitofrontal middletemporal paracentral parahippocampal
    parsopercularis parsorbitalis parstriangularis pericalcarine postcentral posteriorcingulate
    precentral precuneus rostralanteriorcingulate rostralmiddlefrontal superiorfrontal
    superiorparietal superiortemporal supramarginal/supramargil temporalpole transversetemporal
"""
NOT_IN_DKT = frozenset({"bankssts", "frontalpole", "temporalpole"})

DESTRIEUX = """
    G_Ins_lg_and_S_cent_ins G_and_S_cingul-Ant G_and_S_cingul-Mid-Ant G_and_S_cingul-Mid-Post
    G_and_S_frontomargin G_and_S_occipital_inf G_and_S_paracentral G_and_S_subcentral
    G_and_S_transv_frontopol G_cingul-Post-dorsal G_cingul-Post-ventral G_cuneus
    G_front_inf-Opercular G_front_inf-Orbital G_front_inf-Triangul G_front_middle G_front_sup
    G_insular_short G_oc-temp_lat-fusifor G_oc-temp_med-Lingual G_oc-temp_med-Parahip
    G_occipital_middle G_occipital_sup G_orbital G_pariet_inf-Angular G_pariet_inf-Supramar
    G_parietal_sup G_postcentral G_precentral G_precuneus G_rectus G_subcallosal
    G_temp_sup-G_T_transv G_temp_sup-Lateral G_temp_sup-Plan_polar G_temp_sup-Plan_tempo
    G_temporal_inf G_temporal_middle Lat_Fis-ant-Horizont Lat_Fis-ant-Vertical Lat_Fis-post
    Pole_occipital Pole_temporal S_calcarine S_central S_cingul-Marginalis S_circular_insula_ant
    S_circular_insula_inf S_circular_insula_sup S_collat_transv_ant S_collat_transv_post
    S_front_inf S_front_middle S_front_sup S_interm_prim-Jensen S_intrapariet_and_P_trans
    S_oc-temp_lat S_oc-temp_med_and_Lingual S_oc_middle_and_Lunatus S_oc_sup_and_transversal
    S_occipital_ant S_orbital-H_Shaped S_orbital_lateral S_orbital_med-olfact S_parieto_occipital
    S_pericallosal S_postcentral S_precentral-inf-part S_precentral-sup-part S_suborbital
    S_subparietal S_temporal_inf S_temporal_sup S_temporal_transverse
"""

ASEG = """
    Thalamus/Thalamus-Proper/thal Caudate/caud Putamen/put Pallidum/pal Hippocampus/hippo/hipp
    Amygdala/amyg Accumbens/Accumbens-area/accumb VentralDC vessel choroid-plexus
    Lateral-Ventricle/LatVent Inf-Lat-Vent/inferior-lateral-ventricle Cerebellum-White-Matter
    Cerebellum-Cortex Brain-Stem CSF 3rd-Ventricle/X3rd-Ventricle 4th-Ventricle/X4th-Ventricle
    5th-Ventricle/X5th-Ventricle WM-hypointensities non-WM-hypointensities Optic-Chiasm
    CC_Posterior CC_Mid_Posterior CC_Central CC_Mid_Anterior CC_Anterior
"""

MIDLINE = frozenset(
    """Brain-Stem CSF 3rd-Ventricle 4th-Ventricle 5th-Ventricle Optic-Chiasm CC_Posterior
    CC_Mid_Posterior CC_Central CC_Mid_Anterior CC_Anterior""".split()
)
"""Those of ASEG that have no left and right."""

WHOLE_BRAIN = """
    ICV/eTIV/TIV/EstimatedTotalIntraCranialVol/IntraCranialVol/total-intracranial/intracranial
    Cortex/Cerebral-Cortex CerebralWhiteMatter/CorticalWhiteMatter/WMVol SubCortGray/SubCortGM
    TotalGray/TotGM BrainSeg BrainSegVolNotVent BrainSegVolNotVentSurf SupraTentorial
    SupraTentorialVolNotVent SupraTentorialVolNotVentVox MaskVol VentricleChoroid VentVol
    BrainSegVol-to-eTIV MaskVol-to-eTIV sTIV/SegmentedTotalIntraCranialVol
"""

# FreeSurfer's hippocampal subfields, and its nuclei of the amygdala, thalamus and brainstem.
SUBREGIONS = """
    Hippocampal_tail subiculum subiculum-body subiculum-head presubiculum presubiculum-body
    presubiculum-head parasubiculum CA1 CA1-body CA1-head CA3 CA3-body CA3-head CA4 CA4-body
    CA4-head GC-ML-DG GC-ML-DG-body GC-ML-DG-head molecular_layer_HP molecular_layer_HP-body
    molecular_layer_HP-head hippocampal-fissure fimbria HATA Whole_hippocampal_body
    Whole_hippocampal_head Whole_hippocampus Lateral-nucleus Basal-nucleus Accessory-Basal-nucleus
    Anterior-amygdaloid-area-AAA Central-nucleus Medial-nucleus Cortical-nucleus
    Corticoamygdaloid-transitio Paralaminar-nucleus Whole_amygdala AV CeM CL CM LD LGN LP L-Sg MDl
    MDm MGN MV(Re) Pc Pf Pt PuA PuI PuL PuM VA VAmc VLa VLp VM VPL Whole_thalamus
"""
BRAINSTEM = "Medulla Pons SCP Midbrain Whole_brainstem"

# The numbers are part of the labels, and keep these apart from FreeSurfer's nuclei.
THOMAS = """
    1-THALAMUS 2-AV 4-VA 5-VLa 6-VLP 7-VPL 8-Pul 9-LGN 10-MGN 11-CM 12-MD-Pf 13-Hb 14-MTT 4567-VL
    6_VLPd 6_VLPv 26-Acc 27-Cau 28-Cla 29-GPe 30-GPi 31-Put 32-RN 33-GP 34-Amy
"""
