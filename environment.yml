# From the checkout: micromamba create -f environment.yml (or conda env create -f environment.yml)
name: twinstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[sweeps]
