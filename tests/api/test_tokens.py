import io
import struct
import zlib
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfWriter

from mockclaude import MockClaude
from mockclaude.api.blocks import size_of
from mockclaude.api.catalog.token_weights import TOKENIZERS, built_in_size
from mockclaude.api.media import HIGH, STANDARD, image_tokens, measure_pdf
from tests.support import WEATHER, post, text_block, user

EARLIER, NEWER = "claude-sonnet-4-6", "claude-opus-4-8"
EMPTY_TOOL = {"name": "a", "input_schema": {"type": "object", "properties": {}}}


def count(model, *content, **params):
    # The stand-in images and PDFs have only the parts that are measured.
    client = MockClaude(check="off").client()
    return client.messages.count_tokens(model=model, messages=[user(*content or "x")], **params).input_tokens


def inline(kind, media_type, data):
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": b64encode(data).decode()}}


def png(width, height):
    return inline("image", "image/png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height))


def stream(content):
    return b"<< /Filter /FlateDecode >>\nstream\n%b\nendstream\n" % zlib.compress(content)


def pdf(pages, words=0):
    page = b"<< /Type /Page >>\n" + stream(b"BT " + b"(word ) Tj\n" * words + b"ET")
    return b"%PDF-1.4\n<< /Type /Pages >>\n" + page * pages


@pytest.mark.parametrize(
    ("model", "live"),
    [("opus-4-7", 722), ("opus-5-5", 330), ("sonnet-5", 396), ("sonnet-4-6", 532), ("haiku-5-5", 330)],
)
def test_one_empty_tool_costs_what_it_does_on_the_live_api(model, live):
    assert count(f"claude-{model}", tools=[EMPTY_TOOL]) == pytest.approx(live, rel=0.03)


@pytest.mark.parametrize(
    ("model", "choice", "more"),
    [
        (NEWER, {"type": "any"}, 120),
        (EARLIER, {"type": "tool", "name": "a"}, 92),
        (EARLIER, {"type": "none"}, 0),
        (EARLIER, {"type": "auto", "disable_parallel_tool_use": True}, 0),
        ("claude-haiku-4-5", {"type": "auto", "disable_parallel_tool_use": True}, -209),
    ],
)
def test_the_tool_prompt_depends_on_tool_choice(model, choice, more):
    assert count(model, tools=[EMPTY_TOOL], tool_choice=choice) - count(model, tools=[EMPTY_TOOL]) == more


@pytest.mark.parametrize(("model", "documented"), [(EARLIER, 244), (NEWER, 325)])
def test_a_built_in_tool_adds_its_hidden_definition(model, documented):
    bash = {"type": "bash_20250124", "name": "bash"}
    assert count(model, tools=[WEATHER, bash]) - count(model, tools=[WEATHER]) == documented


def test_a_deferred_tool_costs_nothing():
    assert count(NEWER, tools=[WEATHER, EMPTY_TOOL | {"defer_loading": True}]) == count(NEWER, tools=[WEATHER])


def test_built_in_tools_go_by_version():
    first, second = (built_in_size(f"code_execution_{date}") for date in (20250522, 20250825))
    assert 3 * first.earlier_tokens < second.earlier_tokens
    assert built_in_size("code_execution_20251001") == second
    assert built_in_size("code_execution_20240101") == first
    assert not any(built_in_size("teleport_20270101"))


@pytest.mark.parametrize(
    ("size", "standard", "high"),
    [((1, 1), 1, 1), ((1000, 1000), 1296, 1296), ((1920, 1080), 1560, 2691), ((2160, 3840), 1560, 4784)],
)
def test_an_image_costs_its_patches_within_the_models_limits(size, standard, high):
    for model, patches in ((EARLIER, standard), (NEWER, high)):
        assert count(model, png(*size)) - count(model, png(1, 1)) == patches - 1


@given(st.integers(1, 2**32), st.integers(1, 2**32), st.sampled_from([STANDARD, HIGH]))
def test_no_image_costs_more_than_the_limit(width, height, limit):
    assert 1 <= image_tokens(width, height, limit) <= limit.patches


def test_a_pdf_costs_its_pages_and_their_text():
    one, three, written = (
        count(EARLIER, inline("document", "application/pdf", data)) for data in (pdf(1), pdf(3), pdf(3, words=400))
    )
    assert three - one == 2 * 1568
    assert 1200 <= written - three <= 1800


def test_a_whole_pdf_is_counted_by_its_page_tree():
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(7):
        writer.add_blank_page(612, 792)
    writer.remove_page(0)  # its object stays in the file
    writer.write(file)
    assert measure_pdf(file.getvalue()) == (6, 0)


@pytest.mark.parametrize("data", [b"", b"stream\n" * 1000, b"stream\n\xff(\nendstream", pdf(1)[:-20]])
def test_a_broken_pdf_counts_as_a_page(data):
    assert measure_pdf(data) == (1, 0)


def test_citations_bring_their_instructions_once():
    plain = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Grass is green."}}
    cited = plain | {"citations": {"enabled": True}}
    assert count(EARLIER, cited, cited) - count(EARLIER, plain, plain) == pytest.approx(550, rel=0.05)


@pytest.mark.parametrize("filler", ["x" * 8, "word ", "1234 ", "漢", "слово "])
def test_filler_is_never_nearly_free(filler):
    assert 900 <= count(EARLIER, filler * 1000) <= 3000


@given(st.text(), st.text())
def test_sizes_add_up(first, second):
    blocks = [text_block(first), text_block(second)]
    assert size_of(blocks) == size_of(blocks[:1]).plus(size_of(blocks[1:]))


def test_more_content_never_costs_less():
    assert all(min(*row.content, *row.settings) >= 0 for row in TOKENIZERS.values())


def test_a_cached_prefix_includes_the_built_in_tools():
    tools = [{"type": "memory_20250818", "name": "memory", "cache_control": {"type": "ephemeral"}}]
    usage = post(MockClaude(auto=True), tools=tools).json()["usage"]
    assert usage["cache_creation_input_tokens"] == 290 + 1420 and usage["input_tokens"] < 30
