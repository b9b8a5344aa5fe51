name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: debian:bookworm
      options: --privileged  # buildah needs to mount
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git python3
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # some tests run the released commit
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$PWD"
      - run: bash .ci/run
