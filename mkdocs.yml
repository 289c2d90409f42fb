site_name: margem
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  example-plugin/
  *.py
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - models.md
  - Routes: [tutorial-routes.md, routes.md, route-files.md, networks.md, rasters.md, nonlinear-costs.md, trust.md, planners.md]
  - Labels: [classify.md, svm.md, perceptrons.md, kernels.md]
  - Structures: [sequences.md, tasks.md, structured-svm.md, moving.md, thesis.md]
  - markov.md
  - long-runs.md
  - tutorial-plugin.md
  - Look up: [reference.md, files.md, performance.md, architecture.md, glossary.md]
