"""Converse's own checks, on a well-formed request. The rules are in `checks/rules/platforms.py`."""

import re
from collections.abc import Iterator
from itertools import groupby

from ...api.values import Json, as_dict, as_list
from ...checks.rule import Hits, hit
from .request import ADDITIONAL, TRANSLATED
from .shape import CONTENT, RESULT, SYSTEM, TOOLS, kind_of, members

# The documented set is narrower, but recordings show that it is not enforced: an underscore passes.
_BAD_DOCUMENT_NAME = re.compile(r"\.|\s\s")
# Any other field is a guardrail, a managed prompt's variables, or unknown.
_SIMULATED = (
    *TRANSLATED,
    "modelId",
    "additionalModelResponseFieldPaths",
    "performanceConfig",
    "serviceTier",
    "requestMetadata",
    "projectIdentifier",
)
_NOT_SIMULATED_ITEMS = ("", "audio", "systemTool")
_TEXT_ITEMS = frozenset({"text", "guardContent"})
_MOST_DOCUMENTS = 5


def check(request: Json, *, counting: bool = False) -> Hits:
    for index, message in enumerate(as_list(request.get("messages"))):
        yield from _blank_content(message, f"messages.{index}")

    has_tools = request.get("toolConfig") or as_dict(request.get(ADDITIONAL)).get("tools")
    needs_tools = not has_tools and not counting
    document_names: set[str] = set()
    for path, kind, item in _items(request):
        if needs_tools and kind in ("toolUse", "toolResult"):
            needs_tools = False  # once is enough
            yield hit("converse-tool-config-missing", "toolConfig")
        if kind == "document" and ".toolResult." not in path:
            yield from _document(item["document"], path, document_names)
        else:
            yield from _item(item, kind, path)

    if not counting:
        yield from _documents_without_text(as_list(request.get("messages")))
    if len(document_names) > _MOST_DOCUMENTS:
        yield hit("converse-many-documents", "messages")

    for name, value in request.items():
        if value and name not in _SIMULATED:
            yield hit("converse-not-simulated", name)


def _item(item: Json, kind: str, path: str) -> Hits:
    value = item.get(kind, {})
    if kind == "toolUse" and not isinstance(value["input"], dict):
        yield hit("converse-tool-input-not-object", f"{path}.toolUse.input")
    elif kind == "json" and not isinstance(value, dict):
        yield hit("converse-result-not-object", f"{path}.json")
    elif kind == "toolResult" and value.get("status") == "error" and not value["content"]:
        yield hit("converse-error-result-empty", f"{path}.toolResult")
    elif kind == "cachePoint" and path.endswith(".0"):
        yield hit("converse-nothing-to-cache", path)
    elif kind == "video":
        yield hit("converse-video", f"{path}.video")
    elif kind == "image" and value["source"].get("s3Location"):
        yield hit("converse-s3-source", f"{path}.image.source.s3Location")
    elif kind in _NOT_SIMULATED_ITEMS:
        member = kind or next(iter(members(item)))
        yield hit("converse-not-simulated", f"{path}.{member}")


def _document(document: Json, path: str, names: set[str]) -> Hits:
    """`names` are those of the documents before it, and gains its own."""
    if document["source"].get("s3Location") and document.get("format") == "pdf":
        yield hit("converse-s3-source", f"{path}.document.source.s3Location", variant=1, block=path)
    name = document["name"]
    if _BAD_DOCUMENT_NAME.search(name):
        yield hit("converse-document-name", f"{path}.document.name")
    if name in names:
        yield hit("converse-document-name-repeated", f"{path}.document.name")
    names.add(name)


def _documents_without_text(messages: list[Json]) -> Hits:
    """Whether the text may be in an adjacent message of the same role is unknown, so it may."""
    for _, turn in groupby(enumerate(messages), key=lambda numbered: numbered[1]["role"]):
        paths: dict[str, str] = {}  # of the first item of each kind
        for index, message in turn:
            for position, item in enumerate(message["content"]):
                paths.setdefault(kind_of(item, CONTENT), f"messages.{index}.content.{position}")
        if "document" in paths and _TEXT_ITEMS.isdisjoint(paths):
            yield hit("converse-document-without-text", paths["document"])


def _blank_content(message: Json, path: str) -> Hits:
    texts = [item.get("text") for item in message["content"]]
    if not texts and message["role"] != "system":
        yield hit("converse-content-empty", path)
    elif "" in texts:
        yield hit("converse-text-blank", f"{path}.content.{texts.index('')}")
    elif texts and all(text and text.isspace() for text in texts):
        yield hit("converse-text-blank", f"{path}.content.0")


def _items(request: Json) -> Iterator[tuple[str, str, Json]]:
    """Every item of every list, with its path and its kind."""
    yield from _list(as_dict(request.get("toolConfig")).get("tools"), "toolConfig.tools", TOOLS)
    yield from _list(request.get("system"), "system", SYSTEM)
    for index, message in enumerate(as_list(request.get("messages"))):
        yield from _list(message["content"], f"messages.{index}.content", CONTENT)


def _list(items: object, path: str, kinds: frozenset[str]) -> Iterator[tuple[str, str, Json]]:
    for index, item in enumerate(as_list(items)):
        kind = kind_of(item, kinds)
        yield f"{path}.{index}", kind, item
        if kind == "toolResult":
            yield from _list(item[kind]["content"], f"{path}.{index}.toolResult.content", RESULT)
