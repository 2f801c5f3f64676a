site_name: napari-density
site_description: Segment images and cluster point clouds by density
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            show_bases: false
            docstring_section_style: list
            extensions: [docs/runtime_docstrings.py]
            members: false
            filters: ["!^_", "!^(extra_tables|caption|noun)$"]
markdown_extensions: [pymdownx.superfences, pymdownx.highlight]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Install: index.md
  - Guides:
      - guide-pixels.md
      - guide-nuclei.md
      - guide-markers.md
      - guide-correcting.md
      - guide-teaching.md
      - guide-time-lapse.md
      - guide-localisations.md
      - tracks.md
  - Using it: [viewer.md, python.md, command-line.md, folders.md, settings.md, large-data.md]
  - Images: [images.md, image-files.md, measuring.md]
  - Points: [points.md, point-files.md, localisations.md, features.md]
  - Methods: [methods.md, explore.md, scikit-learn.md]
  - What to expect: [quality.md, speed.md, limits.md]
  - Reference: [api.md, architecture.md]
