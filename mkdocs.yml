site_name: bayesift
site_description: Bayesian variable selection and sparse functional regression
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            members_order: source
            merge_init_into_class: true
            inherited_members: true
            filters: ["!^_"]
# The hook makes the home page, the notebooks' pages and the API reference.
hooks: [docs/site_hook.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Variable selection:
      - selection.md
      - data.md
      - effects.md
      - priors.md
      - wide.md
      - fine-mapping.md
      - many.md
  - Functional regression:
      - functional.md
      - curves.md
      - covariates.md
      - spectra.md
      - seasons.md
  - Both methods:
      - families.md
      - survival.md
      - missing.md
      - unequal-noise.md
      - groups.md
      - neighbours.md
  - Results:
      - checking.md
      - plots.md
      - saving.md
  - PyMC:
      - pymc.md
      - steps.md
  - Reference:
      - command-line.md
      - scikit-learn.md
      - cluster.md
      - from-r.md
      - selection-method.md
      - functional-method.md
      - architecture.md
  - Evidence:
      - speed.md
      - selection-benchmarks.md
      - functional-benchmarks.md
      - studies.md
      - calibration.md
