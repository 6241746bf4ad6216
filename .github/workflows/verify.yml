name: verify

on: [push, pull_request]

permissions:
  contents: read

jobs:
  ubuntu:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go build ./cmd/confine
      - name: Verify landlock on the stock runner
        run: ./confine doctor --verify --backend landlock
      - name: Lift the restriction on user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Verify namespace
        run: ./confine doctor --verify --backend namespace
      - name: Verify both as root
        run: |
          sudo ./confine doctor --verify --backend landlock
          sudo ./confine doctor --verify --backend namespace

  macos:
    runs-on: macos-15
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go build ./cmd/confine
      - name: Verify userspace
        run: ./confine doctor --verify --backend userspace
