# Builds prof without root. See docs/installing.md.
name: prof
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ccache
  - clangxx=22
  - clblast
  - clhpp
  - cli11
  - cmake
  - graphviz
  - libopenblas=*=*openmp*
  - lld=22
  - mlir=22
  - ninja
  - nlohmann_json
  - ocl-icd
  - onednn=*=omp*
  - openblas
  - openmpi
  - pip
  - python>=3.11
  - re2
  - simdjson
  - eigen
  - sqlite
  - zlib
  - zstd
