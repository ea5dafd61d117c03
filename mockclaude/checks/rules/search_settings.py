"""Rules on the settings of the web search tool that its types do not show.

The API takes only some countries and publishes no list of them, so only those that have been reported are known.
"""

from ...api.values import Json, as_dict, as_list, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit, notice

_REFUSED = ("AE", "CR", "CY", "EG", "IL", "KZ", "RO", "SG", "VN")  # each from an account of a live call
_DOUBTFUL = ("CO", "KE", "OM", "PK", "TH")  # quoted with the API's error, but only in projects' own test data

FAMILY = Family(
    "Web search settings",
    Rule(
        "search-country-unsupported",
        f"A web search's `user_location.country` is one of {', '.join(_REFUSED)}.",
        "tools.{index}.{kind}: Country code {country} is not supported.",
    ),
    notice(
        "search-country-doubtful",
        f"It is one of {', '.join(_DOUBTFUL)}, which may be refused too.",
        "The live API may refuse the country code {country}. A `user_location` needs no country.",
    ),
    Rule(
        "search-location-empty",
        "A `user_location` has nothing but its `type`.",
        "tools.{index}.{kind}.user_location: At least one field must be specified.",
    ),
    Rule(
        "search-domain-repeated",
        "A domain is twice in `allowed_domains` or `blocked_domains`.",
        "tools.{index}.{kind}.{name}: Domain list must not contain duplicates.",
    ),
)


@FAMILY.check(".tools")
def settings(context: Context) -> Hits:
    tools = context.request.tools
    for index, tool in enumerate(tools.items if tools.built_in else ()):
        if as_str(tool.get("type")).startswith("web_search_"):
            yield from _location(index, tool)
            yield from _domains(index, tool)


def _location(index: int, tool: Json) -> Hits:
    location, path = as_dict(tool.get("user_location")), f"tools.{index}.user_location"
    country = location.get("country")
    if location and all(value is None for name, value in location.items() if name != "type"):
        yield hit("search-location-empty", path, index=index, kind=tool["type"])
    elif country in _REFUSED:
        yield hit("search-country-unsupported", f"{path}.country", index=index, kind=tool["type"], country=country)
    elif country in _DOUBTFUL:
        yield hit("search-country-doubtful", f"{path}.country", country=country)


def _domains(index: int, tool: Json) -> Hits:
    for name in ("allowed_domains", "blocked_domains"):
        domains = list(map(as_str, as_list(tool.get(name))))
        if len(set(domains)) < len(domains):
            yield hit("search-domain-repeated", f"tools.{index}.{name}", index=index, kind=tool["type"], name=name)
