"""Reading a test file's source, to tell a test that was deleted from one that this run did not collect.

A test can hide behind an `if`, a naming option, or a list of parameters that depends on the day.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_LITERAL = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.UnaryOp, ast.unaryop, ast.keyword, ast.Load)
_TEST_FUNCTION = re.compile(r"^[ \t]*(?:async )?def (test\w*)\((?:[^)]*\bclaude|\s*(?:self\s*)?\))", re.MULTILINE)
_NEVER_PARAMETERS = {"self", "claude", "claude_server", "request", "monkeypatch", "tmp_path", "capsys", "caplog"}


def is_gone(source: str, name: str, collected: Mapping[str, Sequence[str]]) -> bool:
    """`name` is such as `TestChat::test_hello[en]`. `collected` has the file's tests, with their parameters' names."""
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):  # another plugin's kind of test
        return False
    whole_name = name.partition("[")[0]
    *classes, function = whole_name.split("::")
    scopes: list[ast.AST] = [module]
    for class_name in classes:
        found = list(_definitions(scopes[-1], class_name))
        if not found:
            return True
        if len(found) > 1 or not isinstance(found[0], ast.ClassDef):
            return False
        scopes.append(found[0])

    definitions = list(_definitions(scopes[-1], function))
    siblings = [names for other, names in collected.items() if other.partition("[")[0] == whole_name]
    if not siblings:
        if definitions:
            return False
        if not getattr(scopes[-1], "bases", None):
            return True
        # A class may inherit it, which shows only if the class was collected.
        prefix = "::".join(classes) + "::"
        return any(other.startswith(prefix) for other in collected)

    if len(definitions) != 1 or not isinstance(definitions[0], _Function):
        return False
    definition = definitions[0]
    arguments = {each.arg for each in definition.args.args + definition.args.kwonlyargs}
    if name != whole_name and not any(siblings) and arguments - _NEVER_PARAMETERS:
        return False  # a hook or a fixture may give it parameters only on some runs

    fixed: set[str] = set()
    for scope in (*scopes, definition):
        for decorator in getattr(scope, "decorator_list", ()):
            fixed.update(_fixed_parameters(decorator, module))
    return all(fixed.issuperset(names) for names in siblings)


def uncollected(source: str, collected: Collection[str]) -> list[str]:
    """The test functions that the file defines, under an `if` for instance, and that this run did not find."""
    found = {name.partition("[")[0].rpartition("::")[2] for name in collected}
    return [name for name in _TEST_FUNCTION.findall(source) if name not in found]


def _definitions(scope: ast.AST, name: str) -> Iterator[ast.AST]:
    """Whatever may bind the name in a module or a class, under any `if` or `try`."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, _Function | ast.ClassDef):
            if node.name == name:
                yield node
        elif isinstance(node, ast.alias):
            if (node.asname or node.name) in (name, "*"):
                yield node
        elif isinstance(node, ast.Name):
            if node.id in ("globals", "setattr") or (node.id == name and isinstance(node.ctx, ast.Store)):
                yield node
        else:
            yield from _definitions(node, name)


def _fixed_parameters(decorator: ast.expr, module: ast.Module) -> list[str]:
    """The names that a `parametrize` gives values to, if those are the same on every run."""
    if not (isinstance(decorator, ast.Call) and ast.unparse(decorator.func).endswith("parametrize")):
        return []
    if len(decorator.args) < 2 or not all(_is_fixed(each, module) for each in decorator.args):
        return []
    names = []
    for node in ast.walk(decorator.args[0]):
        if isinstance(node, ast.Constant):
            names += [name.strip() for name in str(node.value).split(",")]
    return names


def _is_fixed(node: ast.AST, module: ast.Module) -> bool:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "pytest.param":
        return all(_is_fixed(each, module) for each in node.args)
    if isinstance(node, ast.Name):
        return _is_a_constant(node.id, module)
    return isinstance(node, _LITERAL) and all(_is_fixed(each, module) for each in ast.iter_child_nodes(node))


def _is_a_constant(name: str, module: ast.Module) -> bool:
    """Assigned a literal once, at the top level, and never changed."""
    assignments = [
        node for node in module.body if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name
    ]
    definitions = list(_definitions(module, name))
    if len(assignments) != 1 or len(definitions) != 1:
        return False
    for node in ast.walk(module):
        if isinstance(node, ast.Attribute | ast.Subscript) and ast.unparse(node.value) == name:
            return False
    return _is_fixed(assignments[0].value, ast.Module([], []))
