site_name: centile
site_description: Fast, calibrated normative models of brain measures
strict: true
theme:
  name: readthedocs
  highlightjs: false
extra_css: [wrap.css]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - How to:
      - norms.md
      - reading.md
      - fitting.md
      - bounds.md
      - pooling.md
      - scoring.md
      - findings.md
      - new-sites.md
      - published.md
      - visits.md
      - evaluation.md
      - clinical.md
      - results.md
      - simulation.md
      - images.md
      - migrating.md
      - papers.md
  - Reference:
      - reference.md
      - open.md
      - methods.md
      - mathematics.md
      - measurements.md
      - limits.md
      - model-file.md
      - architecture.md
