name: AgentLens

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions: {}

jobs:
  agentlens:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: actions/cache/restore@v5
        with:
          path: .agentlens
          key: agentlens-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: agentlens-

      - uses: OWNER/agentlens@REF
        with:
          suite: suite.yaml
          gates: gates.yaml
          db-from-cache: true
          baseline-ref: ""
          set-baseline: ${{ github.event_name == 'push' }}
          repetitions: ${{ github.event_name == 'push' && '3' || '' }}

      # Entries never change, so each run on main saves a new one. Pull requests only read.
      - if: github.event_name == 'push'
        uses: actions/cache/save@v5
        with:
          path: .agentlens
          key: agentlens-${{ github.run_id }}-${{ github.run_attempt }}
