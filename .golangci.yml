version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, unconvert]
  exclusions:
    presets: [std-error-handling]
    rules:
      # S2 is part of the wire protocol, whatever supersedes it.
      - linters: [staticcheck]
        text: "S2 is superseded"
formatters:
  enable: [gofmt]
