"""Our tables against the installed SDK's types. A failure names what is new there."""

import fnmatch
import json
import typing
from importlib.metadata import version

import pytest
from anthropic import types
from packaging.version import Version

from mockclaude.api.catalog import betas
from mockclaude.api.catalog.models import ModelTable
from mockclaude.api.schema import departures
from mockclaude.api.schema.description import GENERATED, fields_of
from mockclaude.api.schema.validators import object_validator
from tests.tools.sdk_types import from_the_sdk

OLDEST = "2.25.0"  # raise it when the schema is generated again
pytestmark = pytest.mark.skipif(Version(version("anthropic")) < Version(OLDEST), reason="the tables follow a newer SDK")


def leaves(annotation):
    """The TypedDicts and literal values that an annotation allows."""
    arguments = typing.get_args(annotation)
    return [leaf for argument in arguments for leaf in leaves(argument)] if arguments else [annotation]


def changes(ours, theirs):
    def flat(objects):
        return {f"{name}.{field}": kind for name, fields in objects.items() for field, kind in fields.items()}

    ours, theirs = flat(ours), flat(theirs)
    return {place for place in ours.keys() | theirs.keys() if ours.get(place) != theirs.get(place)}


def test_the_request_schema_is_the_sdks():
    assert changes(json.loads(GENERATED.read_bytes()), from_the_sdk()) == set(), "run python -m tests.tools.sdk_types"


def test_that_comparison_names_what_is_new():
    older = from_the_sdk()
    del older["Request"]["thread?"]
    older["Metadata"]["user_id?"] = "str"
    assert changes(older, from_the_sdk()) == {"Request.thread?", "Metadata.user_id?"}


def test_every_departure_still_has_its_place():
    objects = from_the_sdk()
    places = [f"{name}.{field}" for name in objects for field in fields_of(name)]
    assert [place for place in (*departures.LIMITS, *departures.NULLABLE) if not fnmatch.filter(places, place)] == []
    assert departures.FIELDS.keys() - objects.keys() == departures.OPEN


def test_every_object_has_a_validator():
    for name in from_the_sdk():
        assert not object_validator(name).isinstance_python(7)


def test_the_model_table_covers_the_sdk():
    names = [name for name in leaves(types.Model) if isinstance(name, str)]
    assert names and [name for name in names if ModelTable().get(name).lifecycle in ("unknown", "retired")] == []


def test_the_betas_cover_the_sdk():
    assert {name for name in leaves(types.AnthropicBetaParam) if isinstance(name, str)} - betas.KNOWN == set()
