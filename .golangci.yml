version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert, copyloopvar]
  settings:
    misspell:
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
