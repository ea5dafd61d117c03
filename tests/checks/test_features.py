"""The kinds of refusal in `feature_cases`, beyond one case a rule."""

import subprocess
import sys

import pydantic
import pytest
from jsonschema import Draft202012Validator

from mockclaude import MockClaude, text
from mockclaude.api import media as files
from tests.checks.cases import CITATION, CLOSED, beta, media, replied, says, strict, with_schema
from tests.checks.feature_cases import CASES, CITES_WEB, TEXT, WEB_CITATION, image_bytes, pdf, pdf_bytes, scoped, tools
from tests.support import HEADERS, QUESTION, WEATHER, assistant, post, rules, text_block, user


def found(**request):
    claude = MockClaude(auto=True)
    post(claude, **request)
    return rules(claude)


def test_each_distinct_schema_is_judged_once(monkeypatch):
    request = with_schema(properties={"judged_once": {"minLength": "1"}})
    assert found(**request) == ["tool-schema-invalid"]
    monkeypatch.delattr(Draft202012Validator, "iter_errors")
    assert found(**request) == ["tool-schema-invalid"]


def test_a_plain_request_loads_no_heavy_library():
    program = f"""
import sys, httpx, mockclaude
body = dict(model="claude-sonnet-4-6", max_tokens=99, messages=[{QUESTION}])
before = set(sys.modules)
client = httpx.Client(transport=mockclaude.MockClaude(auto=True).transport(), headers={HEADERS})
client.post("https://api.anthropic.com/v1/messages", json=body).raise_for_status()
print({{"jsonschema", "PIL", "pypdf"}} & (set(sys.modules) - before))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    "schema",
    [
        {"exclusiveMinimum": True},
        {"minLength": "1"},
        {"required": ["a", "a"]},
        {"anyOf": []},
        "string",
        {"title": None},
    ],
    ids=str,
)
def test_what_the_metaschema_refuses(schema):
    assert found(**with_schema(properties={"a": schema})) == ["tool-schema-invalid"]


def test_nulls_at_the_root_and_unknown_keywords_pass():
    assert found(**with_schema(properties=None, required=None, nullable=True)) == []


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "array", "maxItems": 3}, "For 'array' type, property 'maxItems' is not supported"),
        ({"type": "integer", "minimum": 0, "maximum": 9}, "properties maximum, minimum are not supported"),
        ({**CLOSED, "propertyNames": TEXT}, "For 'object' type, property 'propertyNames' is not supported"),
        ({**CLOSED, "additionalProperties": True}, "'additionalProperties: true' is not supported"),
        ({**TEXT, "anyOf": [TEXT]}, "For 'anyOf', 'type' is not supported"),
        ({**TEXT, "not": TEXT}, "Schema keyword 'not' is not supported"),
        ({"allOf": [TEXT, {"anyOf": [TEXT]}]}, "Cannot merge allOf schemas: schema 1 contains anyOf"),
        ({"title": "Value"}, "Schema type is missing for schema: {'title': 'Value'}"),
    ],
)
def test_the_words_for_a_strict_schema(schema, words):
    assert words in post(MockClaude(auto=True), **strict(a=schema)).json()["error"]["message"]


def test_what_the_sdk_makes_of_a_model_passes():
    from anthropic import transform_schema

    class Nest(pydantic.BaseModel):
        eggs: int = pydantic.Field(ge=0, le=9)

    class Bird(pydantic.BaseModel):
        nests: list[Nest] = pydantic.Field(min_length=2, max_length=3)
        home: Nest | None
        photo: pydantic.FilePath

    def output(schema):
        return found(output_config={"format": {"type": "json_schema", "schema": schema}})

    assert output(Bird.model_json_schema()) != []
    assert output(transform_schema(Bird)) == []


@pytest.mark.parametrize(
    "rule", ["tool-type-unsupported", "speed-unsupported", "advisor-too-weak", "compaction-unsupported"]
)
def test_an_unknown_model_or_beta_may_support_anything(rule):
    case = CASES[rule][0]
    assert found(**case | {"model": "claude-opus-9"}) == ["model-unknown"]
    assert rule not in found(**case | beta("new-2027-01-01"))


@pytest.mark.parametrize("citation", [CITATION, CITES_WEB["citations"][0], {"url": WEB_CITATION["url"]}])
def test_a_scripted_citation_with_no_source_may_come_back(citation):
    claude = MockClaude(auto=True)
    claude.reply(text("Owls hunt at night.", citations=[citation]))
    content = post(claude).json()["content"]
    assert post(claude, messages=[QUESTION, assistant(*content), user("Sure?")]).status_code == 200
    assert claude.findings == []


def test_a_tool_that_a_search_found_must_stay_though_its_turn_has_passed():
    search = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    call = {"type": "server_tool_use", "id": "srvtoolu_1", "name": search["name"], "input": {}}
    references = [{"type": "tool_reference", "tool_name": WEATHER["name"]}]
    content = {"type": "tool_search_tool_search_result", "tool_references": references}
    history = replied(call, {"type": "tool_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content})
    history["messages"] += [assistant("Well."), user("And?")]
    claude = MockClaude(auto=True)
    assert post(claude, **history, **tools(search, WEATHER)).status_code == 200
    post(claude, **history, **tools(search))
    assert rules(claude) == ["tool-reference-unknown"]


def test_a_blank_block_among_others_in_system():
    assert found(system=[text_block("x"), text_block("\n")]) == ["system-text-whitespace"]


@pytest.mark.parametrize(
    ("format", "options"),
    [("PNG", {}), ("GIF", {}), ("JPEG", {}), ("WEBP", {}), ("WEBP", {"lossless": True}), ("WEBP", {"exif": b"x"})],
)
def test_a_header_gives_the_size_that_pillow_wrote(format, options):
    data = image_bytes(format, (300, 7), **options)
    assert (files.identify(data), files.image_condition(data)) == ((f"image/{format.lower()}", 300, 7), "sound")


def test_damaged_files(caplog):
    assert found(**says(media("image", "image/png", image_bytes("PNG")[:-99]))) == ["image-bad-data"]
    assert found(**says(pdf(b"%PDF-1.4\n" + b"not a document " * 20))) == ["document-invalid"]
    assert found(**says(pdf(pdf_bytes(2)[:-99]))) == ["media-damaged"]
    assert not [record for record in caplog.records if record.name.startswith("pypdf")]


@pytest.mark.parametrize(
    ("format", "header"),
    [
        ("PNG", lambda data: data[:33]),
        ("PNG", lambda data: data[:45]),
        ("PNG", lambda data: data[:33] + data[-12:]),
        ("PNG", lambda data: data[:8] + b"fake image data " * 4),
        ("JPEG", lambda data: data[: data.index(b"\xff\xda")]),
        ("GIF", lambda data: data[:13] + b"\xff" * 48),
        ("GIF", lambda data: data[:6] + b"fake image data " * 4),
    ],
)
def test_an_image_with_only_its_header_is_a_placeholder(format, header):
    data = header(image_bytes(format))
    assert files.image_condition(data) == "sound"
    assert found(**says(media("image", f"image/{format.lower()}", data))) == []


def test_a_typed_stub_of_a_pdf_is_a_notice():
    stub = b"%PDF-1.4\n1 0 obj\n<<>>\nendobj\ntrailer\n<<>>\n%%EOF"
    assert [found(**says(pdf(stub.ljust(size)))) for size in (0, 256, 257)] == [
        ["media-damaged"],
        ["media-damaged"],
        ["document-invalid"],
    ]


def test_a_huge_image_is_never_unpacked(monkeypatch):
    data = bytearray(image_bytes("GIF"))
    data[6:10] = b"\xff" * 4
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert found(**says(media("image", "image/gif", bytes(data)))) == ["image-dimensions"]


def test_pages_are_counted():
    assert [files.pdf_pages(data) for data in (pdf_bytes(3), b"text", b"%PDF-1.4")] == [3, None, None]


def test_a_global_scope_may_come_first():
    assert "cache-global-scope-late" not in found(**scoped("global", None))


def test_a_tool_that_only_some_clouds_still_take():
    tool = {"type": "computer_20251124", "name": "computer", "display_width_px": 9, "display_height_px": 9}
    params = {"messages": [QUESTION], "max_tokens": 999, "model": "claude-opus-5-5", "tools": [tool]}
    params["betas"] = ["computer-use-2025-11-24"]
    assert MockClaude(auto=True).client(platform="foundry").beta.messages.create(**params).content
    with pytest.raises(Exception, match="'claude-opus-5-5' does not support tool types: computer_20251124"):
        MockClaude(auto=True).client().beta.messages.create(**params)
