"""A string that a regular expression matches. The expression is parsed and never run, so it cannot stall the server."""

import string
from importlib import import_module
from typing import Any

_parser = import_module("re._parser")  # the standard library's only regex parser; it has no public name
_CANDIDATES = string.ascii_letters + string.digits + " _-.@"
_CATEGORIES = {"DIGIT": string.digits, "WORD": string.ascii_letters + string.digits + "_", "SPACE": " "}
_LONGEST = 10_000


def text_matching(pattern: str, shortest: int, longest: int) -> str:
    tree = _parser.parse(pattern)
    least = _Writer(0).write(tree)
    # Repeats are stretched to reach the shortest length, and so that `\w*` does not give an empty string.
    stretched = _Writer(max(shortest, min(longest, 1)) - len(least)).write(tree)
    return (stretched if len(stretched) <= longest else least).ljust(shortest, "x")


class _Writer:
    def __init__(self, extra: int) -> None:
        self._extra = extra
        self._groups: dict[int, str] = {}

    def write(self, tree: Any) -> str:
        return "".join(self._node(str(operation), argument) for operation, argument in tree)[:_LONGEST]

    def _node(self, operation: str, argument: Any) -> str:
        match operation:
            case "LITERAL":
                return chr(argument)
            case "NOT_LITERAL" | "ANY":
                return "b" if argument == ord("a") else "a"
            case "IN":
                return _member(argument)
            case "BRANCH":
                return self.write(argument[1][0])
            case "SUBPATTERN":
                self._groups[argument[0]] = self.write(argument[3])
                return self._groups[argument[0]]
            case "GROUPREF":
                return self._groups.get(argument, "")
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = argument
                extra, self._extra = self._extra, 0
                part = self.write(body)
                more = min(most - least, -(-extra // len(part))) if part and extra > 0 else 0
                self._extra = extra - more * len(part)
                return part * int(min(least + more, _LONGEST // max(1, len(part))))
        return ""


def _member(items: list[tuple[Any, Any]]) -> str:
    def holds(character: str) -> bool:
        for operation, argument in items:
            name = str(argument).removeprefix("CATEGORY_")
            in_category = (character in _CATEGORIES.get(name.removeprefix("NOT_"), "")) != name.startswith("NOT_")
            match str(operation):
                case "LITERAL" if ord(character) == argument:
                    return True
                case "RANGE" if argument[0] <= ord(character) <= argument[1]:
                    return True
                case "CATEGORY" if in_category:
                    return True
        return False

    negated = str(items[0][0]) == "NEGATE"
    named = [
        argument if isinstance(argument, int) else argument[0]
        for op, argument in items
        if str(op) in ("LITERAL", "RANGE")
    ]
    return next((each for each in [*_CANDIDATES, *map(chr, named)] if holds(each) != negated), "!")
