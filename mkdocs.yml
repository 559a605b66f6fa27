site_name: cfperf
site_description: Power control and beamforming for cell-free massive MIMO, and stacked metasurfaces
docs_dir: build/site-source # written by tools/build_site.py
site_dir: build/site
use_directory_urls: false # so that the site also works from a directory, with no server

nav:
  - Home: index.md
  - Concepts: guide/concepts.md
  - Tutorials:
      - tutorials/matlab.md
      - tutorials/sionna.md
      - tutorials/own-network.md
  - Guide:
      - guide/commands.md
      - guide/files.md
      - guide/results.md
      - guide/power.md
      - guide/beamforming.md
      - guide/metasurfaces.md
      - guide/scoring.md
      - guide/sunet.md
      - guide/transformer.md
      - guide/minn.md
      - guide/training.md
      - guide/search.md
      - guide/clusters.md
      - guide/gpu.md
      - guide/embedding.md
      - guide/performance.md
  - Theory:
      - theory/power.md
      - theory/beamforming.md
      - theory/metasurfaces.md
      - theory/sunet.md
      - theory/transformer.md
      - theory/search.md
  - Reproduction:
      - reproduction/claims.md
      - reproduction/sunet.md
      - reproduction/transformer.md
      - reproduction/minn.md
  - API reference:
      - api/power.md
      - api/beamforming.md
      - api/sim.md
      - api/scoring.md
      - api/files.md
      - api/learn.md
      - api/search.md
      - api/executor.md
      - api/kernels.md
  - Project:
      - Contributing: CONTRIBUTING.md
      - Changes: CHANGELOG.md

validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  font: false
  features: [content.code.copy, navigation.sections, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., kernels]
          options:
            docstring_style: google
            extensions: [tools/site_docstrings.py]
            filters: public
            heading_level: 2
            inherited_members: true
            members_order: __all__
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_toc: true

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.superfences:
      custom_fences:
        - name: math
          class: arithmatex
          format:
            object: pymdownx.arithmatex.arithmatex_fenced_format
            kwds: { mode: generic }

extra_css:
  - site.css
  - https://cdn.jsdelivr.net/npm/katex@0.19.9/dist/katex.min.css
extra_javascript:
  - https://cdn.jsdelivr.net/npm/katex@0.19.9/dist/katex.min.js
  - https://cdn.jsdelivr.net/npm/katex@0.19.9/dist/contrib/auto-render.min.js
  - equations.js
