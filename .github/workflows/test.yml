name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash # named, it runs with -e and -o pipefail on every system

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - name: Keep line endings
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Vet
        run: go vet ./...
      - name: Allow user namespaces
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Test
        # The output goes straight to a file, so the step's status is that of go test.
        run: |
          go=(go)
          if [[ $RUNNER_OS == Linux ]]; then
            # In CI a test that needs root or a cgroup fails where it would skip.
            go=(sudo env "PATH=$PATH" CI=true "GOMODCACHE=$(go env GOMODCACHE)" go)
          fi
          "${go[@]}" test -race -count=1 -timeout 20m -json ./... >"$RUNNER_TEMP/test.json"
      - name: Show what failed
        if: failure()
        run: |
          jq --slurp --join-output '
            (map(select(.Action == "fail") | [.Package, .Test])) as $failed
            | .[] | select(.Action == "build-output" or ([.Package, .Test] | IN($failed[]))) | .Output // empty
          ' "$RUNNER_TEMP/test.json"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: test-${{ matrix.os }}
          path: ${{ runner.temp }}/test.json
          if-no-files-found: error

  cross:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make vet
      - run: make lint
