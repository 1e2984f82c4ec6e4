site_name: textfeed
site_description: Text files in, training batches out.
site_dir: build/site
use_directory_urls: false  # So that the pages also open from a folder, without a server.
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Tutorial:
      - guide.md
  - How-to:
      - Reading files: reading.md
      - Named datasets: datasets.md
      - Working with rows: rows.md
      - Cleaning a corpus: cleaning.md
      - Encoding: encoding.md
      - Training a tokenizer: new-tokenizers.md
      - Inspecting data: inspect.md
      - Batches and resuming: loader.md
      - Changing a run: changing-a-run.md
      - Frameworks: frameworks.md
      - Chat: chat.md
      - Post-training data and trainers: post-training-data.md
      - Preferences, prompts and pairs: post-training.md
      - Encoder models: encoders.md
      - Your own batches: extending.md
      - Word vectors: vectors.md
      - Remote data: remote.md
      - Clusters: cluster.md
      - Export: export.md
      - From Hugging Face datasets: from-datasets.md
      - From torchtext: torchtext.md
      - From TFDS: tfds.md
      - From TF-NLP: tfnlp.md
      - BERT records: records.md
      - Training from YAML: train.md
  - Reference:
      - Overview: reference.md
      - reference-datasets.md
      - reference-features.md
      - reference-loader.md
      - reference-tasks.md
      - reference-errors.md
      - reference-catalog.md
      - reference-transformers.md
      - reference-trl.md
      - reference-torchtext.md
      - reference-tfds.md
      - reference-tfnlp.md
      - Command line: cli.md
      - Cache and storage: storage.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md

theme:
  name: readthedocs
  highlightjs: false  # It would come from a CDN. Pygments colours the code during the build instead.
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

hooks: [scripts/mkdocs_links.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            members: false  # Each page names the members that are public.
            inherited_members: true
            merge_init_into_class: true
            show_root_heading: true
            show_if_no_docstring: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_overloads: false
            line_length: 80
            docstring_section_style: list
