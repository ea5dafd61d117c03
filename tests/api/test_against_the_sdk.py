"""Our tables against the installed SDK's types. A failure names what is new there."""

import typing
from importlib.metadata import version

import pytest
import typing_extensions
from anthropic import types
from anthropic.types.beta import message_create_params

from mockclaude.api import betas, schema
from mockclaude.api.models import ModelTable
from mockclaude.checks.rules import fields as shape

pytestmark = pytest.mark.skipif(version("anthropic").startswith("0."), reason="the tables follow the current SDK")

SENT_AS_HEADERS = {"betas", "user_profile_id", "workspace_id"}


def leaves(annotation):
    """The TypedDicts and literal values that an annotation allows."""
    arguments = typing.get_args(annotation)
    return [leaf for argument in arguments for leaf in leaves(argument)] if arguments else [annotation]


def hints(typed_dict):
    return typing_extensions.get_type_hints(typed_dict)


def alternatives(ours):
    if ours["type"] == "tagged-union":
        return [each for choice in ours["choices"].values() for each in alternatives(choice)]
    inner = ours.get("schema") or ours.get("items_schema")
    return alternatives(inner) if inner else [ours]


def tagged(ours):
    """The choices of every union that goes by `type`."""
    if ours["type"] == "tagged-union" and ours["discriminator"] == "type":
        return dict(ours["choices"])
    inner = [*ours.get("choices", {}).values(), *filter(None, [ours.get("schema"), ours.get("items_schema")])]
    return {tag: choice for each in inner for tag, choice in tagged(each).items()}


def missing(annotation, ours, path):
    """What the SDK can send here that our schema would refuse."""
    options, choices = alternatives(ours), tagged(ours)
    if all(option["type"] in ("any", "dict", "str") for option in options) and not choices:
        return
    for leaf in leaves(annotation):
        if isinstance(leaf, str) and options[0]["type"] == "literal" and leaf not in options[0]["expected"]:
            yield f"{path} = {leaf}"
        if not typing_extensions.is_typeddict(leaf):
            continue
        fields = hints(leaf)
        tag = leaves(fields["type"])[0] if "type" in fields else None
        if choices and tag not in choices:
            yield f"{path}: type {tag}"
            continue
        objects = [each for each in alternatives(choices.get(tag, ours)) if each["type"] == "typed-dict"]
        if path.endswith("tools"):
            objects = [schema.CUSTOM_TOOL] if tag == "custom" else []
        if objects and objects[0]["extra_behavior"] == "forbid":
            known = {name: field["schema"] for each in objects for name, field in each["fields"].items()}
            for name, inner in fields.items():
                where = f"{path}.{tag}.{name}" if tag else f"{path}.{name}"
                yield from missing(inner, known[name], where) if name in known else [where]


def new_in_the_sdk(fields):
    theirs = hints(message_create_params.MessageCreateParamsBase)
    new = theirs.keys() - fields.keys() - SENT_AS_HEADERS
    return new | {path for name in theirs.keys() & fields.keys() for path in missing(theirs[name], fields[name], name)}


def test_the_request_schema_covers_the_sdk():
    assert new_in_the_sdk(schema.FIELDS) == set()


def test_that_comparison_names_what_is_new():
    older = {**schema.FIELDS, "service_tier": schema._one_of("auto"), "metadata": schema._object({})}
    del older["thread"]
    assert new_in_the_sdk(older) == {"thread", "service_tier = standard_only", "metadata.user_id"}


def test_built_in_tools_are_recognised():
    tools = filter(
        typing_extensions.is_typeddict, leaves(hints(message_create_params.MessageCreateParamsBase)["tools"])
    )
    kinds = {kind for tool in tools for kind in leaves(hints(tool)["type"]) if isinstance(kind, str)}
    assert {kind for kind in kinds if not shape._DATED_TOOL.fullmatch(kind)} == {"custom"}


def test_the_model_table_covers_the_sdk():
    names = [name for name in leaves(types.Model) if isinstance(name, str)]
    assert names and [name for name in names if ModelTable().get(name).lifecycle in ("unknown", "retired")] == []


def test_the_betas_cover_the_sdk():
    assert {name for name in leaves(types.AnthropicBetaParam) if isinstance(name, str)} - betas.KNOWN == set()
