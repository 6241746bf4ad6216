name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      PYTHON: /usr/bin/python3
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - name: Install the tools
        run: |
          sudo apt-get update
          sudo apt-get install -y libarchive-tools python3-build python3-setuptools python3-venv python3-wheel rpm
      - name: Check that the version is the tag
        run: test "$(packaging/version go)" = "$GITHUB_REF_NAME"
      - run: packaging/build
      - name: Verify that the .deb's profile gives a user the namespace backend
        run: |
          grep -x 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns
          sudo dpkg --install dist/*-linux-amd64.deb
          /usr/bin/confine doctor --backend namespace
          sudo dpkg --remove confine
      - name: Try the packages
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo --preserve-env=PYTHON packaging/check
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # Only this job may write, and it runs none of the build's tools.
  attach:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Attach dist/ to the tag's release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          if ! gh release view "$GITHUB_REF_NAME" >/dev/null 2>&1; then
            gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease=${{ contains(github.ref_name, '-') }}
          fi
          gh release upload "$GITHUB_REF_NAME" dist/* --clobber
