# Publishes the packages for a tag such as v0.1.0. PyPI and npm must each list this workflow as a trusted publisher.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  server:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: apt-get update && apt-get install --yes python3-venv
      - run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: scripts/package server
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/packages
  publish:
    needs: server
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          path: target/packages
          merge-multiple: true
      - run: scripts/package portable
      - run: mkdir dist && mv target/packages/*.whl target/packages/*.tar.gz dist
      - uses: pypa/gh-action-pypi-publish@release/v1
      - name: Publish to npm, each package after those that it depends on
        run: |
          for file in ./target/packages/doggedly-server-linux-*.tgz ./target/packages/doggedly{-server,}-[0-9]*.tgz; do
            npm publish "$file"
          done
