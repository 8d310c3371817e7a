name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        parts:
          - verify bench package compat
          - headers standin netty variants rdma_core gpu java21 java25
          - stress soak torture fuzz
          - spark
          - softroce cgroup_v1
          - linux_6_12 aarch64 disni siw
    env:
      PARTS: ${{ matrix.parts }}
    runs-on: ubuntu-latest
    # The rigs use Debian's kernel and headers.
    container: debian:12
    timeout-minutes: 25
    steps:
      - name: Install what the actions need
        run: apt-get -qq update && apt-get -qq install -y --no-install-recommends bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # testbed/run compat builds the releases from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: xargs .ci/run <<<"$PARTS"
        shell: bash
