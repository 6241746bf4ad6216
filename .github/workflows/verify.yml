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
    strategy:
      fail-fast: false
      matrix:
        os: [macos-14, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go build ./cmd/confine
      - name: Verify userspace
        run: ./confine doctor --verify --backend userspace
      - name: Run everyday tools
        if: ${{ !cancelled() }}
        run: |
          root=$(mktemp -d)
          confined() { ./confine run --backend userspace --root "$root" -- "$@"; }
          confined git init -q repo
          confined git -C repo -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m first
          git -C "$root/repo" rev-parse --verify HEAD
          echo 'int main(void) { return 0; }' > "$root/main.c"
          confined clang -o main main.c
          confined ./main
          confined python3 -c 'open("from-python", "w").close()'
          test -f "$root/from-python"
          confined sh -c 'file=$(mktemp) && echo text > "$file" && cp "$file" from-mktemp'
          test -s "$root/from-mktemp"
