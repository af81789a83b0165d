site_name: centile
site_description: Fast, calibrated normative models of brain measures
strict: true
theme:
  name: readthedocs
  highlightjs: false
extra_css: [wrap.css]
hooks: [docs/reference_hook.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - app.md
  - glossary.md
  - Score a patient:
      - norms.md
      - reading.md
      - scoring.md
      - findings.md
      - reports.md
      - new-sites.md
      - published.md
  - Build norms:
      - fitting.md
      - pooling.md
      - evaluation.md
      - bounds.md
      - images.md
      - results.md
  - Follow people over time:
      - visits.md
  - Compare groups:
      - clinical.md
  - Plan a study:
      - simulation.md
  - Coming from elsewhere:
      - migrating.md
      - papers.md
  - Reference:
      - reference.md
      - commands.md
      - python.md
      - open.md
      - methods.md
      - mathematics.md
      - measurements.md
      - limits.md
      - model-file.md
      - architecture.md
      - freesurfer-licence.md
