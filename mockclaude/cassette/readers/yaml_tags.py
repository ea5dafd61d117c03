"""YAML as recorders write it, with binary values and the tags of their own languages. Nothing is imported or called."""

from typing import Any

_AIOHTTP_HEADER_NAMES = (
    "tag:yaml.org,2002:python/object/apply:multidict._multidict.istr",
    "tag:yaml.org,2002:python/object/new:multidict._multidict.istr",
)
# YAML 1.1 gives these to plain text that Ruby and Go leave unquoted, such as `=` and `0000-00-00`.
_ONLY_TEXT = ("tag:yaml.org,2002:value", "tag:yaml.org,2002:timestamp")
_RUBY_TAGS = ("!ruby/", "!str", "!map:", "!seq:")


def load_yaml(text: str) -> Any:
    from vcr.serializers import yamlserializer  # importing vcr takes a quarter of a second

    constructors: dict[str | None, Any] = {
        **dict.fromkeys(_AIOHTTP_HEADER_NAMES, _joined),
        **dict.fromkeys(_ONLY_TEXT, _text),
        "!binary": _binary,  # Ruby's spelling of !!binary
        None: _ruby_object,  # for every tag that has no constructor
    }
    return yamlserializer.with_custom_tags(constructors).deserialize(text)


def _joined(loader: Any, node: Any) -> str:
    return "".join(str(part) for part in loader.construct_sequence(node))


def _text(loader: Any, node: Any) -> Any:
    return loader.construct_scalar(node)


def _binary(loader: Any, node: Any) -> Any:
    return loader.construct_yaml_binary(node)


def _ruby_object(loader: Any, node: Any) -> Any:
    """The plain data under the tag."""
    if not node.tag.startswith(_RUBY_TAGS):
        return loader.construct_undefined(node)
    if node.id == "scalar":
        return loader.construct_scalar(node)
    if node.id == "sequence":
        return loader.construct_sequence(node, deep=True)
    fields = loader.construct_mapping(node, deep=True)
    if node.tag.startswith(("!ruby/string", "!str")):  # a string with instance variables
        return fields.get("str")
    if node.tag.startswith("!ruby/hash-with-ivars"):
        return fields.get("elements")
    return fields
