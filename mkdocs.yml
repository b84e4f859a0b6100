site_name: Dohyo
site_description: Teaches simulated humanoids to move and to compete, in JAX and MuJoCo.
site_dir: build/manual

theme:
  name: readthedocs
  highlightjs: false  # It would be loaded from the web. Pygments colours the code instead.
extra_css: [manual.css]

nav:
  - index.md
  - getting-started.md
  - Guides:
      - training.md
      - league.md
      - soccer.md
      - watching.md
      - robots.md
      - g1.md
      - observations.md
      - networks.md
      - randomisation.md
      - motion.md
      - style.md
      - stacking.md
      - skills.md
      - studies.md
      - check.md
      - scaling.md
      - export.md
      - own-game.md
      - python.md
      - adapters.md
  - Reference:
      - commands.md
      - settings.md
      - api.md
      - world.md
      - engines.md
      - learner.md
      - safety.md
      - statistics.md
      - files.md
      - results.md
  - Development:
      - architecture.md

# Under --strict, a page that is missing from the navigation fails the build, and so does a broken link or anchor.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

use_directory_urls: false  # Links then work without a server.
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc:
      permalink: true
      # These are GitHub's anchors, so that a link works both there and here.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_if_no_docstring: true
            show_signature_annotations: true
            show_labels: false
            separate_signature: true
            merge_init_into_class: true
            show_source: false
            members_order: source
            filters: public  # Only the names in a module's __all__ are listed.
