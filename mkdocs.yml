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
# The hook makes the home page, the notebooks' pages and the API reference. A page of docs/ that
# is missing from nav joins its last section.
hooks: [docs/site_hook.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
nav:
  - index.md
  - Variable selection:
      - selection.md
      - data.md
      - priors.md
      - wide.md
      - checking.md
      - selection-method.md
  - Functional regression:
      - functional.md
      - curves.md
      - functional-studies.md
      - functional-method.md
  - PyMC:
      - pymc.md
      - steps.md
  - Evidence:
      - selection-benchmarks.md
      - functional-benchmarks.md
      - studies.md
      - calibration.md
  - General:
      - plots.md
      - saving.md
      - command-line.md
      - scikit-learn.md
      - from-r.md
      - architecture.md
