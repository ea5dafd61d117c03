"""Pointing a child process, however it is started, at a loopback server: the double's, or one that refuses.

A Python child is also given a start-up hook, for the requests that no base URL variable leads there.
"""

import json
import os
import shlex
from collections.abc import Mapping
from functools import wraps
from typing import Any

from . import claims, environment, messages, targets
from .messages import Invitation
from .patching import Method

_ENV_POSITION = 10  # among the arguments of Popen
_HOOKS_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_HOOK = os.path.join(_HOOKS_FOLDER, "sitecustomize.py")
_ON_ARRIVAL = """
import os
os.environ.update(variables)
with open(hook, "rb") as file:
    exec(compile(file.read(), hook, "exec"), {"__name__": "mockclaude_hook"})
"""


def _changes_for(variables: Mapping[Any, Any], *, with_hook: bool = True) -> dict[str, str]:
    """What a child that would have these variables needs in their place."""
    invitation = _invitation()
    if invitation is None:
        return {}
    given = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
    changes: dict[str, str] = {}
    if not claims.guards or invitation.url != claims.guards[0].parents_url:  # or they are this process's to choose
        changes |= _base_urls(invitation, given)
    if with_hook:
        changes |= _hook(invitation, given)
    return changes


def _invitation() -> Invitation | None:
    claim = claims.current()
    if claim and claim in claims.active:
        return claim.invite()
    if claims.guards and claims.guards[-1].covers_children:
        return claims.guards[-1].invite()
    return None


def _hook(invitation: Invitation, given: Mapping[str, str]) -> dict[str, str]:
    folders = [_HOOKS_FOLDER]
    if given.get("PYTHONPATH"):
        folders += [folder for folder in given["PYTHONPATH"].split(os.pathsep) if folder != _HOOKS_FOLDER]
    return {messages.VARIABLE: json.dumps(invitation), "PYTHONPATH": os.pathsep.join(folders)}


def _base_urls(invitation: Invitation, given: Mapping[str, str]) -> dict[str, str]:
    base_urls = environment.base_urls_for(invitation.url, invitation.platforms, recording=invitation.recording)
    if given.get("ANTHROPIC_FOUNDRY_RESOURCE") and "ANTHROPIC_FOUNDRY_BASE_URL" in base_urls:
        base_urls["ANTHROPIC_FOUNDRY_RESOURCE"] = ""  # the SDK refuses it beside a base URL
    changes = {name: url for name, url in base_urls.items() if not _is_users_own(given.get(name, ""))}
    return changes | environment.proxy_exemption(given)


def _is_users_own(base_url: str) -> bool:
    """A loopback server that the test names for this child alone."""
    url = targets.Url.parse(base_url)
    if not targets.is_loopback(url.host):
        return False
    configured = [targets.address(targets.Url.parse(value)) for _, value in claims.base_urls(None)]
    return targets.address(url) not in configured


def _pointed(variables: Any) -> Any:
    """`variables` is an `env` argument, where None stands for this process's own."""
    inherited = os.environ if variables is None else variables
    changes = _changes_for(inherited)
    if not changes:
        return variables
    kept = {name: value for name, value in inherited.items() if os.fsdecode(name) not in changes}
    return kept | changes


def popen(original: Method) -> Method:
    @wraps(original)
    def __init__(process: Any, *arguments: Any, **options: Any) -> None:
        positional = list(arguments)
        if len(positional) > _ENV_POSITION:
            positional[_ENV_POSITION] = _pointed(positional[_ENV_POSITION])
        else:
            options["env"] = _pointed(options.get("env"))
        original(process, *positional, **options)

    return __init__


def with_environment(original: Method) -> Method:
    """For the functions of `os` that take a program, its arguments and its variables."""

    def start(path: Any, argv: Any, env: Any, **options: Any) -> Any:
        return original(path, argv, _pointed(env), **options)

    return start


def execv(original: Method) -> Method:
    def execv(path: Any, argv: Any) -> Any:
        variables = _pointed(None)
        if variables is None:
            return original(path, argv)
        return os.execve(path, argv, variables)

    return execv


def inheriting(original: Method, *, with_hook: bool = False) -> Method:
    """For a function whose child can only inherit this process's variables.

    A fork server outlives its test, so `multiprocessing` hands the hook to each child, in `preparation_data`.
    """

    def start(*arguments: Any, **options: Any) -> Any:
        previous = environment.swap(_changes_for(os.environ, with_hook=with_hook))
        try:
            return original(*arguments, **options)
        finally:
            environment.apply(previous)

    return start


def system(original: Method) -> Method:
    """It lasts as long as its command, and other threads must not see changed variables for that long."""
    if os.name != "posix":
        return inheriting(original, with_hook=True)

    def system(command: Any) -> Any:
        changes = _changes_for(os.environ)
        exports = [f"export {name}={shlex.quote(value)}; " for name, value in changes.items()]
        return original("".join(exports) + os.fsdecode(command))

    return system


class _SetsVariables:
    """It sets them and runs the hook as it is unpickled, in a child that need not be able to import mockclaude."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (_ON_ARRIVAL, {"variables": self._variables, "hook": _HOOK})


def preparation_data(original: Method) -> Method:
    """A fork server's children would have the variables of the test that started the server."""

    @wraps(original)
    def get_preparation_data(*arguments: Any) -> Any:
        data = original(*arguments)
        changes = _changes_for(os.environ)
        if changes:
            ours = {name: value for name, value in os.environ.items() if name.startswith("ANTHROPIC_")}
            data["mockclaude"] = _SetsVariables(ours | changes)
        return data

    return get_preparation_data
