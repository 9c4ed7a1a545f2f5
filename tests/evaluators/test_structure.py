import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from agentlens.evaluators import structure
from agentlens.evaluators.base import Check
from agentlens.evaluators.json_data import format_path, parse_path
from agentlens.evaluators.structure import JsonSchema, RequiredFields

ORDER = {"type": "object", "required": ["id"], "properties": {"id": {"type": "string", "pattern": r"^\d+$"}}}


@pytest.mark.parametrize(
    ("output", "passed", "reason"),
    [
        ({"id": "12"}, True, "fits the schema"),
        ('{"id": "12"}', True, "fits the schema"),
        ({"id": 12}, False, "id: 12 is not of type 'string'"),
        ({"id": "x" * 999}, False, r"does not match /^\d+$/"),
        ({}, False, "'id' is a required property"),
        ("Sure! Here it is", False, "not JSON"),
        ('{"id": NaN}', False, "not JSON"),
    ],
)
def test_json_schema(score, output, passed, reason):
    result = score(JsonSchema(schema=ORDER), output)
    assert result.passed is passed and reason in result.reason


def test_a_picked_string_is_not_parsed_again(score):
    assert score(Check("id", JsonSchema(schema={"type": "string"}), field="id"), '{"id": "12"}').passed


def test_a_schema_file_is_folded_into_the_options(tmp_path):
    (tmp_path / "s.json").write_text('{"type": "array"}')
    assert JsonSchema(file=tmp_path / "s.json") == JsonSchema(schema={"type": "array"})


@pytest.mark.parametrize(
    ("content", "message"), [(None, "no such file"), ("{", "not JSON"), ('{"type": "text"}', "not a valid JSON Schema")]
)
def test_a_bad_schema_file_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "s.json").write_text(content)
    with pytest.raises(ValueError, match=message):
        JsonSchema(file=tmp_path / "s.json")


def test_remote_references_are_never_fetched(trial):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        result = trial([JsonSchema(schema={"$ref": f"http://127.0.0.1:{server.server_port}/s.json"})], {})
        server.shutdown()
    assert "nothing is fetched" in result.unscored
    assert requests == []


def test_required_fields_count_falsy_values_but_not_null(score):
    fields, output = ("a.b[0]", "ok", "note", "gone"), '{"a": {"b": [0]}, "ok": false, "note": null}'
    result = score(RequiredFields(fields=fields), output)
    assert result.value == 0.5 and result.reason.startswith("note is null, gone is absent")
    assert score(RequiredFields(fields=fields, allow_null=True), output).value == 0.75


def test_required_fields_default_to_the_keys_of_expected(score):
    assert score(RequiredFields(), {"a.b": 2}, {"a.b": 1}).passed
    assert not score(RequiredFields(), {"b": 2}, {"a": 1}).passed
    assert RequiredFields().problem_with(UNSET)


@given(st.lists(st.text() | st.integers(), min_size=1, max_size=4))
def test_a_written_path_reads_back(steps):
    assert parse_path(format_path(steps)) == tuple(steps)


@pytest.mark.parametrize("path", ["", "a..b", "a.", ".a", "a[", "a[x]", "a[0]b"])
def test_malformed_paths_are_refused(path):
    with pytest.raises(ValueError, match="not a field path"):
        parse_path(path)


@pytest.mark.parametrize(
    "schema",
    [
        {"patternProperties": {"^(a|aa)+$": {}}},
        {"propertyNames": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "^(a|aa)+$"}},
    ],
)
def test_patterns_that_jsonschema_runs_itself_are_stopped_too(trial, monkeypatch, schema):
    monkeypatch.setattr(structure, "SCHEMA_TIMEOUT_S", 0.1)
    assert "the schema ran for more than 0.1 s" in trial([JsonSchema(schema=schema)], {"a" * 40 + "!": 1}).unscored
