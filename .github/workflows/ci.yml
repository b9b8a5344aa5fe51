name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: python:3.14-bookworm
      options: --privileged  # buildah needs to mount
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # some tests run the released commit
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$PWD"
      - run: bash .ci/run
