name: Self-test on a ConnectX

# No pull request may start this: it would run a stranger's code on the runner.
on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

concurrency: connectx

jobs:
  selftest:
    runs-on: [self-hosted, linux, connectx]
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: ./mkey4j selftest --require ksm --junit selftest.xml --report selftest.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: selftest
          path: selftest.*
          if-no-files-found: error
