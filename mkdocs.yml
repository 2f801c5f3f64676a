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
      - guide-foci.md
      - guide-translocation.md
      - guide-positive-cells.md
      - guide-teaching.md
      - guide-time-lapse.md
      - guide-localisations.md
      - guide-tracks.md
      - scikit-learn.md
  - Ways in: [viewer.md, python.md, command-line.md]
  - Images: [images.md, image-files.md, measuring.md, report.md]
  - Points: [points.md, point-files.md, localisations.md, cells.md, tracks.md, features.md]
  - Methods: [methods.md, which-method.md, choosing-parameters.md, resolution.md, comparing.md]
  - At scale: [folders.md, large-images.md, large-tables.md, speed.md, limits.md]
  - Reference: [settings.md, api.md, architecture.md]
