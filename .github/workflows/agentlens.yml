name: AgentLens

on:
  pull_request:
  merge_group:

permissions: {}

concurrency:
  group: agentlens-${{ github.ref }}
  cancel-in-progress: true

jobs:
  demo-suite:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
      checks: write # for the annotations
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # Not `$/`, which actionlint and act cannot read yet.
      - uses: ./ # zizmor: ignore[self-repository]
        with:
          suite: suites/support.yaml
          gates: gates.yaml
          check-run: true
