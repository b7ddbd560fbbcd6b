name: Release

# A tag such as v1.2.3 drafts a GitHub release with the wheels, the programs and the source.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: Build for ${{ matrix.system }}
    strategy:
      matrix:
        include:
          - { system: linux-x86-64, runner: ubuntu-24.04 }
          - { system: linux-aarch64, runner: ubuntu-24.04 }
          - { system: macos, runner: macos-15 }
          - { system: windows, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      SYSTEM: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Build for an old glibc
        if: runner.os == 'Linux'
        run: scripts/cross build "$SYSTEM"
      - name: Build with the system's own compiler
        if: runner.os != 'Linux'
        run: |
          python -m pip wheel --no-deps --wheel-dir dist .
          cargo install --locked --path crates/cli --no-track --root target/program
          mv target/program/bin "dist/$SYSTEM"
      - name: Pack the program
        run: |
          name=esker-${GITHUB_REF_NAME//\//-}-$SYSTEM
          mv "dist/$SYSTEM" "$name"
          cp LICENSE-APACHE LICENSE-MIT "$name"
          if [ "$SYSTEM" = windows ]; then 7z a "dist/$name.zip" "$name"; else tar -czf "dist/$name.tar.gz" "$name"; fi
      - name: Pack the source
        if: matrix.system == 'linux-x86-64'
        run: pipx run maturin sdist --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: dist
          if-no-files-found: error

  try:
    name: Try the wheel on ${{ matrix.system }}
    needs: build
    strategy:
      matrix:
        include:
          - { system: linux-x86-64, runner: ubuntu-24.04 }
          - { system: linux-aarch64, runner: ubuntu-24.04-arm }
          - { system: macos, runner: macos-15 }
          - { system: windows, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v5
        with:
          name: ${{ matrix.system }}
          path: dist
      - run: scripts/test-portable dist/*.whl

  draft:
    name: Draft the release
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --repo "$GITHUB_REPOSITORY" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
