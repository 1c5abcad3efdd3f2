version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - forcetypeassert
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    gocritic:
      disabled-checks: [exitAfterDefer] # examples do it, as the standard library's do
    nolintlint:
      require-explanation: true
      require-specific: true
      allow-unused: true # a directive may be needed on one system only
  exclusions:
    presets:
      - std-error-handling # Close, Remove and printing
    rules:
      - path: _test\.go # a failed set-up shows in the assertion that follows
        linters: [errcheck, forcetypeassert]
      - path: _test\.go # a scenario reads best in one piece
        linters: [gocognit]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/contain/contain]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
