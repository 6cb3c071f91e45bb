site_name: bayesift
site_description: Bayesian variable selection and sparse functional regression
theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.sections, content.code.copy]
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
hooks: [docs/site_hook.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Start here: start.md
  - Guides:
      - Variable selection:
          - guides/selection.md
          - guides/priors.md
          - guides/effects.md
          - guides/wide.md
          - guides/fine-mapping.md
          - guides/many.md
      - Functional regression:
          - guides/functional.md
          - guides/spectra.md
          - guides/seasons.md
          - guides/covariates.md
      - Kinds of data:
          - guides/families.md
          - guides/survival.md
          - guides/missing.md
          - guides/unequal-noise.md
          - guides/groups.md
          - guides/neighbours.md
      - Results:
          - guides/checking.md
          - guides/plots.md
          - guides/studies.md
      - Other tools:
          - guides/pymc.md
          - guides/steps.md
          - guides/scikit-learn.md
          - guides/extending.md
  - Reference:
      - reference/data.md
      - reference/curves.md
      - reference/command-line.md
      - reference/pymc-variables.md
      - reference/saving.md
      - reference/cluster.md
      - reference/from-r.md
      - reference/selection-method.md
      - reference/functional-method.md
      - reference/architecture.md
  - Evidence:
      - evidence/speed.md
      - evidence/accuracy.md
