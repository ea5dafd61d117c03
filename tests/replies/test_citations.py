"""What `cite` points at, for each kind of source that a request can hold."""

from base64 import b64encode

import pytest

from mockclaude import MockClaude, cite, web_search
from tests.checks.feature_cases import pdf_bytes
from tests.support import QUESTION, ask, assistant, text_block, user

ON = {"title": "T", "citations": {"enabled": True}}
PARTS = [text_block("Rome is old."), text_block("Paris is hot.")]
PDF = {"type": "base64", "media_type": "application/pdf", "data": b64encode(pdf_bytes(1)).decode()}
NAMED = {"document_index": 0, "document_title": "T"}
PAGE = {"type": "page_location", "cited_text": "is hot", **NAMED, "start_page_number": 1, "end_page_number": 2}
SECOND = {"cited_text": "Paris is hot.", "start_block_index": 1, "end_block_index": 2}


def document(source):
    return {"type": "document", "source": source, **ON}


def search_result(source):
    return {"type": "search_result", "source": source, "content": PARTS, **ON}


def citation(claude, *content, **params):
    """It must also be taken back, from a client that leaves out nulls."""
    client, history = claude.reply("Yes.").client(), [user(*content, text_block("Well?"))]
    sent = [block.to_dict(exclude_none=True) for block in ask(client, history, **params).content]
    ask(client, [*history, assistant(*sent), QUESTION], **params)
    assert claude.findings == []
    return sent[-1]["citations"][0]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([document(PDF)], PAGE),
        ([document({"type": "url", "url": "https://example.com/a.pdf"})], PAGE),
        ([document({"type": "content", "content": PARTS})], {"type": "content_block_location", **NAMED, **SECOND}),
        (
            [search_result("kb/1"), search_result("kb/2")],
            {"type": "search_result_location", "source": "kb/2", "title": "T", "search_result_index": 1, **SECOND},
        ),
    ],
)
def test_a_citation_takes_the_form_of_its_source(content, expected, stream):
    assert citation(MockClaude().reply(cite("Hot.", quote="is hot")), *content, stream=stream) == expected


def test_an_uploaded_pdf_is_cited_by_page():
    claude = MockClaude()
    id = claude.client().beta.files.upload(file=("a.pdf", pdf_bytes(1), "application/pdf")).id
    claude.reply(cite("Hot.", id, quote="is hot"))
    assert citation(claude, document({"type": "file", "file_id": id})) == PAGE


def test_a_source_with_citations_on_goes_before_a_later_one_without():
    silent = {"type": "document", "source": PDF}
    assert citation(MockClaude().reply(cite("Hot.")), search_result("kb/1"), silent)["source"] == "kb/1"


def test_a_url_that_no_search_found_is_its_own_title():
    claude, url = MockClaude(), "https://other.example"
    claude.reply(web_search("Paris"), cite("Hot.", url))
    assert citation(claude, tools=[{"type": "web_search_20250305", "name": "web_search"}])["title"] == url
