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
    timeout-minutes: 45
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
      - name: Prepare Linux
        if: runner.os == 'Linux'
        run: |
          # sudo's own PATH leaves out the tools in this user's home, which root and the sandbox cannot use.
          sudo env CONTAIN_TEST_MODULES=/opt/test-modules .ci/install
          sudo systemctl stop redis-server
          sudo modprobe nft_tproxy || sudo apt-get install -y "linux-modules-extra-$(uname -r)"
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0 kernel.yama.ptrace_scope=0
          # The tests run as root and as other users, in this user's checkout.
          sudo git config --system --add safe.directory "$GITHUB_WORKSPACE"
          chmod o+x ~
      - name: Test
        # The output goes straight to a file, so the step's status is that of go test.
        run: |
          go=(go)
          if [[ $RUNNER_OS == Linux ]]; then
            # In CI a test that needs root or a cgroup fails where it would skip.
            go=(sudo env "PATH=$(go env GOROOT)/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin" CI=true
              CONTAIN_TEST_MODULES=/opt/test-modules "GOMODCACHE=$(go env GOMODCACHE)" go)
          fi
          "${go[@]}" test -race -count=1 -timeout 30m -json ./... >"$RUNNER_TEMP/test.json"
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
