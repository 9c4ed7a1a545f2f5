name: AgentLens
description: Tells whether a pull request made your LLM agent worse, and where.
branding: {icon: search, color: blue}

inputs:
  suite:
    description: "A suite file, a folder of them, or several of these, one a line. All get one verdict."
    required: true
  gates:
    description: "The gates file. Without one, results never fail the job."
    default: ""
  baseline-ref:
    description: "The commit to compare with. `auto` takes the event's base; empty uses the stored baseline."
    default: "auto"
  baseline:
    description: "The stored experiment to use when baseline-ref is empty; `baseline` is the marked one."
    default: "baseline"
  candidate-name:
    description: "What to call the candidate's experiment. By default pr-<number>."
    default: ""
  db:
    description: "Where experiments are stored."
    default: ".agentlens/agentlens.db"
  db-from-cache:
    description: "`true` if `db` is restored from a cache. One that cannot be read is then set aside."
    default: "false"
  drift:
    description: "Run this commit live and compare it with its earlier runs, in place of a check."
    default: "false"
  drift-since:
    description: "A date, YYYY-MM-DD. `drift` leaves out earlier runs, which accepts a fall."
    default: ""
  install:
    description: "Builds each side its own environment: `auto`, from its lock file, or arguments of `uv pip install`."
    default: ""
  python-version:
    description: "The Python of the environments that `install` builds. By default the one that each side asks for."
    default: ""
  agentlens-version:
    description: "A git ref of AgentLens. By default the action's own source."
    default: ""
  working-directory:
    description: "Where to run. The other paths are relative to it."
    default: "."
  comment:
    description: "Keep one comment on the pull request up to date."
    default: "true"
  github-token:
    description: "Fetches the base and publishes the report. The agent never gets it."
    default: "${{ github.token }}"
  marker:
    description: "Tells this comment from others. Give each use of the action its own."
    default: "agentlens-report"
  check-run:
    description: "Also publish a check run, with annotations on the broken cases."
    default: "false"
  set-baseline:
    description: "Run this commit alone and mark it as the stored baseline. Ignored on pull requests."
    default: "false"
  env-files:
    description: "Files of variables for the agent, one a line. Later ones win."
    default: ""
  repetitions:
    description: "The least runs per case and side."
    default: ""
  min-pass:
    description: "Each case must pass this many of its `repetitions`."
    default: ""
  fail-on-threshold:
    description: "The least pass rate, in percent."
    default: ""
  concurrency:
    description: "Trials at once, over both sides."
    default: ""
  blame:
    description: "How many agent runs may be spent on finding the lines that broke a case. About 30 find one hunk."
    default: ""
  paths:
    description: "Globs, one a line. If given, a change that touches none of them, nor the suite, is skipped."
    default: ""
  force-run:
    description: "Run even if `paths` would skip."
    default: "false"
  cassette:
    description: "A file of recorded model calls to replay. Calls that it lacks are made."
    default: ""
  fresh:
    description: "Use no stored trial or answer."
    default: "false"
  cache-path:
    description: "Where judges' verdicts are cached."
    default: ".agentlens/cache"
  cache-max-age:
    description: "The days after which a cached answer is dropped."
    default: "14"
  no-cache:
    description: "Neither read nor write that cache."
    default: "false"

outputs:
  cache-path:
    description: "The cache's folder."
    value: ${{ steps.publish.outputs.cache-path }}
  cache-size:
    description: "The cache's size in bytes."
    value: ${{ steps.publish.outputs.cache-size }}
  passed:
    description: "`true` or `false`."
    value: ${{ steps.publish.outputs.passed }}
  exit-code:
    description: "0 passed, 1 a gate failed, 2 bad input, 3 no verdict."
    value: ${{ steps.publish.outputs.exit-code }}
  report-path:
    description: "The Markdown report."
    value: ${{ steps.publish.outputs.report-path }}
  json-path:
    description: "The JSON report."
    value: ${{ steps.publish.outputs.json-path }}
  html-path:
    description: "The HTML report, to upload as an artifact."
    value: ${{ steps.publish.outputs.html-path }}
  baseline-experiment:
    description: "The baseline's name."
    value: ${{ steps.publish.outputs.baseline-experiment }}
  candidate-experiment:
    description: "The candidate's name."
    value: ${{ steps.publish.outputs.candidate-experiment }}
  score:
    description: "The candidate's mean score, from 0 to 1. Of several suites, the lowest."
    value: ${{ steps.publish.outputs.score }}
  skipped:
    description: "`true` if `paths` skipped the run."
    value: ${{ steps.publish.outputs.skipped }}

# The step that runs the project's code is the one without the token.
runs:
  using: composite
  steps:
    - name: Install AgentLens
      id: install
      shell: bash
      run: python3 -I "$GITHUB_ACTION_PATH/agentlens/ci/action/install.py"
      env:
        AGENTLENS_VERSION: ${{ inputs.agentlens-version }}
        AGENTLENS_REPOSITORY: ${{ github.action_repository }}

    - name: Find the base
      shell: bash
      run: '"$AGENTLENS_PYTHON" -I -m agentlens github action prepare'
      env:
        AGENTLENS_PYTHON: ${{ steps.install.outputs.python }}
        AGENTLENS_INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        AGENTLENS_INPUT_BASELINE_REF: ${{ inputs.baseline-ref }}
        AGENTLENS_INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        AGENTLENS_INPUT_SET_BASELINE: ${{ inputs.set-baseline }}
        AGENTLENS_INPUT_DB: ${{ inputs.db }}
        AGENTLENS_INPUT_DRIFT: ${{ inputs.drift }}
        AGENTLENS_INPUT_MARKER: ${{ inputs.marker }}

    - name: Check
      shell: bash
      run: '"$AGENTLENS_PYTHON" -I -m agentlens github action check'
      env:
        AGENTLENS_PYTHON: ${{ steps.install.outputs.python }}
        AGENTLENS_INPUT_SUITE: ${{ inputs.suite }}
        AGENTLENS_INPUT_GATES: ${{ inputs.gates }}
        AGENTLENS_INPUT_BASELINE_REF: ${{ inputs.baseline-ref }}
        AGENTLENS_INPUT_BASELINE: ${{ inputs.baseline }}
        AGENTLENS_INPUT_CANDIDATE_NAME: ${{ inputs.candidate-name }}
        AGENTLENS_INPUT_DB: ${{ inputs.db }}
        AGENTLENS_INPUT_DB_FROM_CACHE: ${{ inputs.db-from-cache }}
        AGENTLENS_INPUT_DRIFT: ${{ inputs.drift }}
        AGENTLENS_INPUT_DRIFT_SINCE: ${{ inputs.drift-since }}
        AGENTLENS_INPUT_INSTALL: ${{ inputs.install }}
        AGENTLENS_INPUT_PYTHON_VERSION: ${{ inputs.python-version }}
        AGENTLENS_INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        AGENTLENS_INPUT_SET_BASELINE: ${{ inputs.set-baseline }}
        AGENTLENS_INPUT_ENV_FILES: ${{ inputs.env-files }}
        AGENTLENS_INPUT_REPETITIONS: ${{ inputs.repetitions }}
        AGENTLENS_INPUT_MIN_PASS: ${{ inputs.min-pass }}
        AGENTLENS_INPUT_FAIL_ON_THRESHOLD: ${{ inputs.fail-on-threshold }}
        AGENTLENS_INPUT_CONCURRENCY: ${{ inputs.concurrency }}
        AGENTLENS_INPUT_BLAME: ${{ inputs.blame }}
        AGENTLENS_INPUT_PATHS: ${{ inputs.paths }}
        AGENTLENS_INPUT_FORCE_RUN: ${{ inputs.force-run }}
        AGENTLENS_INPUT_FRESH: ${{ inputs.fresh }}
        AGENTLENS_INPUT_CASSETTE: ${{ inputs.cassette }}
        AGENTLENS_INPUT_CACHE_PATH: ${{ inputs.cache-path }}
        AGENTLENS_INPUT_CACHE_MAX_AGE: ${{ inputs.cache-max-age }}
        AGENTLENS_INPUT_NO_CACHE: ${{ inputs.no-cache }}

    - name: Publish
      id: publish
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      run: '"$AGENTLENS_PYTHON" -I -m agentlens github action publish'
      env:
        AGENTLENS_PYTHON: ${{ steps.install.outputs.python }}
        AGENTLENS_INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        AGENTLENS_INPUT_COMMENT: ${{ inputs.comment }}
        AGENTLENS_INPUT_MARKER: ${{ inputs.marker }}
        AGENTLENS_INPUT_CHECK_RUN: ${{ inputs.check-run }}
        AGENTLENS_INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        AGENTLENS_INPUT_CACHE_PATH: ${{ inputs.cache-path }}
