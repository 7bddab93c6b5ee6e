site_name: featopt
site_dir: build/site
theme: readthedocs
use_directory_urls: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
nav:
  - index.md
  - Tutorials:
      - tutorials/why-a-label.md
      - tutorials/why-a-program-fails.md
      - tutorials/which-model.md
  - How-to guides:
      - how-to/fitting.md
      - how-to/labels.md
      - how-to/columns.md
      - how-to/texts.md
      - how-to/results.md
      - how-to/review.md
      - how-to/editing.md
      - how-to/codebook.md
      - how-to/changes.md
      - how-to/diagnose.md
      - how-to/integrations.md
      - how-to/models.md
      - vllm.md
      - how-to/long-runs.md
      - how-to/speed.md
      - how-to/causes.md
      - how-to/benchmarks.md
  - Explanations:
      - explanation/evidence.md
      - explanation/values.md
      - explanation/methods.md
  - measurements.md
  - Reference:
      - reference/api.md
      - reference/cli.md
      - reference/files.md
      - reference/storage.md
      - glossary.md
  - Contributing:
      - architecture.md
      - development.md
