site_name: bayes-fl
site_dir: build/site
use_directory_urls: false  # so that it opens from a folder
strict: true
validation: { omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn }
theme:
  name: mkdocs
  highlightjs: false  # it would be fetched from elsewhere
hooks: [scripts/site_hook.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true  # the packages load their names on first use
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            docstring_section_style: list
            docstring_options: { warnings: false }
nav:
  - Home: index.md
  - Guide:
      - guide/tutorial.md
      - guide/optimum.md
      - guide/recipes.md
      - guide/algorithms.md
      - guide/one-pass.md
      - guide/benchmark.md
      - guide/sweeps.md
      - guide/figures.md
      - guide/posteriors.md
      - guide/own-network.md
      - guide/own-data.md
      - guide/distil.md
      - guide/studies.md
      - guide/extending.md
      - guide/development.md
  - Reference:
      - reference/problems.md
      - reference/configs.md
      - reference/estimators.md
      - reference/checks.md
      - reference/command-line.md
      - reference/commands.md
      - reference/api.md
      - reference/bayes_fl.md
      - reference/bayes_fl.studies.md
      - reference/baselines.md
      - reference/evaluation.md
      - reference/formats.md
      - reference/architecture.md
  - Methods:
      - methods/theory.md
      - methods/tap.md
      - methods/sampling.md
      - methods/width.md
      - methods/algorithms.md
      - methods/inference.md
      - methods/benchmark.md
      - methods/claims.md
  - measurements.md
