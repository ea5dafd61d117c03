"""The agent programs that we know, as their traffic shows them: Claude Code 2.1.358 and opencode 1.19.5.

`CLIENTS` is the table. The functions after it tell which client sent a request and what for, and tell what the user
said from the *context* that a client adds, such as the date and the git status. The patterns for context apply whoever
sent the request, since a gateway or a recorder may have removed the headers.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from ..values import Json, as_str


class SideRequest(NamedTuple):
    """One that the client makes for itself. It is known by how its system prompt or its last message opens."""

    name: str
    answer: str
    system: str = ""
    opening: str = ""
    own_words: str = r"(?s).*"  # the part of the message that does not quote the user
    meant_for_it: str = r"(?!)"  # a scripted text that can only be its answer


class ToolLoader(NamedTuple):
    """A tool that the model calls to have deferred tools declared."""

    name: str
    listing: str  # the words ahead of their names, which come one to a line
    more_to_come: str  # the words which say that the listing is incomplete


class Instructions(NamedTuple):
    """A kind of context that the project's authors wrote. Both fields are patterns with one group."""

    section: str  # its group is the part of a text to look in
    entry: str = r"(?s)(.+)"  # its group is one instruction in that part


class Client(NamedTuple):
    """One agent program: how to know it, and what it adds to a conversation of its own accord."""

    name: str
    user_agent: str
    system_openings: tuple[str, ...] = ()  # recordings keep no headers
    context: tuple[str, ...] = ()  # patterns for the text that it adds to the user's words and to tool results
    instructions: tuple[Instructions, ...] = ()  # the parts of its context whose change outdates a recording
    skill_openings: tuple[str, ...] = ()  # of text that the user did not say, but whose change outdates a recording
    run_details: tuple[str, ...] = ()  # patterns for other text that differs from run to run
    run_fields: tuple[str, ...] = ()  # request fields that do
    writes_system_messages: bool = False
    side_requests: tuple[SideRequest, ...] = ()
    session_header: str = ""
    sub_agent_header: str = ""
    sub_agent_tools: tuple[str, ...] = ()  # their input has `prompt`, `subagent_type` and `description`
    task_notice: str = ""  # in the context with which it wakes the model when background work ends
    tool_loader: ToolLoader | None = None
    output_tool: str = ""  # the model must call it to give a structured answer
    retries_refusals: bool = False  # with fewer features each time, whatever `x-should-retry` says
    summary_opening: str = ""  # of a history that it compacted, and whose thinking it drops if the API objects


REMINDER = "system-reminder"


def _element(tag: str) -> str:
    return rf"<{tag}>(?:(?!<{tag}>)[\s\S])*?</{tag}>"


def _listed(built_in: str) -> str:
    """An entry of a list of `- name: description`, unless it has one of these names."""
    names = "|".join(built_in.split())
    return rf"(?m)^- (?!(?:{names})(?::|$))(.+(?:\n(?!- [\w:.-]+(?:: |$)).+)*)"


_IN_A_REMINDER = rf"<{REMINDER}>((?:(?!<{REMINDER}>)[\s\S])*?)</{REMINDER}>"
_LINES_OF_A_LIST = rf"((?:\n(?!</{REMINDER}>).+)+)"
# A file that is not checked in, such as CLAUDE.local.md or the one in the home folder, has another label. It differs
# from machine to machine, so it is left out. A file that is loaded along the way has no label.
_PROJECT_FILE = (
    r"(?m)(?:^Contents of .* \(project instructions, checked into the codebase\)"
    r"|\A\nContents of .*\.md(?<!\.local\.md)):\n\n"
    r"([\s\S]*?)(?=^Contents of .* \(.*\):$|^# (?:userEmail|currentDate|gitStatus)$|\Z)"
)
# In a system message, nothing marks the end of an output style but the start of the next part.
_OUTPUT_STYLE = (
    r"# Output Style: ((?:(?!# Output Style: )[\s\S])*?)"
    rf"\n(?:</{REMINDER}>|# Language\nAlways|The following (?:deferred tools|skills) are|Available agent types for)"
)
_BUILT_IN_AGENTS = "claude Explore general-purpose Plan statusline-setup"
_BUILT_IN_SKILLS = (
    "claude-api code-review dataviz fewer-permission-prompts init keybindings-help loop plugin-authoring run "
    "security-review simplify update-config workflow-authoring"
)

_TITLE = "An automatic title from mockclaude"
_SUMMARY = "This is an automatic summary from mockclaude."
_NAMES_A_TITLE = r"(?i)\A[^\n]{0,40}\btitle\b[^\n]{0,40}\Z"

CLIENTS = (
    Client(
        "Claude Code",
        user_agent="claude-cli/",
        system_openings=("x-anthropic-billing-header:", "You are Claude Code, ", "You are a Claude agent, built on "),
        context=(
            *map(_element, (REMINDER, "task-notification", "local-command-caveat", "local-command-stdout")),
            r"Tool loaded\.(?<=\ATool loaded\.)\s*\Z",
            r"\[structured-output-enforce\] .*",
            r"<command-name>[^<]*</command-name>\s*<command-message>[^<]*</command-message>\s*<command-args>"
            r"[^<]*</command-args>",  # a command that ran locally; a skill's has its message first
            r"Base directory for this skill: .*",
            r"If you need specific details from before compaction .*",
        ),
        instructions=(
            Instructions(_IN_A_REMINDER, _PROJECT_FILE),
            Instructions(rf"Available agent types for the \w+ tool:{_LINES_OF_A_LIST}", _listed(_BUILT_IN_AGENTS)),
            Instructions(rf"available for use with the Skill tool:\n{_LINES_OF_A_LIST}", _listed(_BUILT_IN_SKILLS)),
            Instructions(_OUTPUT_STYLE),
            Instructions(r"# Language\n(Always respond in [^.\n]*)"),
        ),
        skill_openings=("Base directory for this skill: ",),
        run_details=(
            r"x-anthropic-billing-header: .*",
            r"agentId: \w+.*",
            r"output_file: .*",
            r"Command running in background with ID: .*",
            r"/\.claude/projects/[^/\s]+/",
            r"file-based memory (?:system )?at `[^`\n]*`",
            r"Primary working directory: .*",
            r"Today's date is .*",
            r"The current month is \w+ \d+",
            r"<usage>(?:subagent|total)_tokens: [^<]*</usage>",
        ),
        run_fields=("safeguards",),
        writes_system_messages=True,
        side_requests=(
            SideRequest(
                "summary",
                f"<summary>{_SUMMARY}</summary>",
                opening="CRITICAL: Respond with TEXT ONLY. Do NOT call any tools.",
                own_words=r"\A.*|Your task is to create a detailed summary.*",
                meant_for_it="<summary>",
            ),
        ),
        session_header="x-claude-code-session-id",
        sub_agent_header="x-claude-code-agent-id",
        sub_agent_tools=("Agent", "Task"),
        task_notice="<task-notification>",
        tool_loader=ToolLoader("ToolSearch", "deferred tools are now available via ToolSearch", "still connecting"),
        output_tool="StructuredOutput",
        retries_refusals=True,
        summary_opening="This session is being continued from a previous conversation",
    ),
    Client(
        "opencode",
        user_agent="opencode/",
        context=(_element(REMINDER),),
        # The AGENTS.md of a subfolder. The project's own is in the system prompt, which is no context.
        instructions=(
            Instructions(_IN_A_REMINDER, r"(?m)^Instructions from: .*\n([\s\S]*?)(?=^Instructions from: |\Z)"),
        ),
        run_details=(
            r"<env>\s*Working directory: [^<]*</env>",
            r"Instructions from: .*",
            r"<location>[^<\n]*</location>",
            r"ses_[0-9a-f]{12}[0-9A-Za-z]{14}",
        ),
        side_requests=(
            SideRequest(
                "title",
                _TITLE,
                system="You are a title generator. You output ONLY a thread title",
                own_words=r"\AGenerate a title for this conversation:",
                meant_for_it=_NAMES_A_TITLE,
            ),
            SideRequest(
                "summary",
                _SUMMARY,
                system="You are a context summarization agent. You are given a conversation between",
                own_words=r"(?!)",
                meant_for_it=r"(?i)\bsummary\b",
            ),
        ),
        session_header="x-opencode-session-id",
        sub_agent_header="x-parent-session-id",
        sub_agent_tools=("task",),
        output_tool="StructuredOutput",
    ),
)

# The API takes this block off the front of the system prompt before the model, the cache or a signature sees it.
ATTRIBUTION = "x-anthropic-billing-header:"

RUN_FIELDS = frozenset(name for client in CLIENTS for name in client.run_fields)
_SKILL_OPENINGS = tuple(opening for client in CLIENTS for opening in client.skill_openings)
_SIDE_REQUESTS = [side for client in CLIENTS for side in client.side_requests]
_SIDE_OPENINGS = tuple(side.system or side.opening for side in _SIDE_REQUESTS)


@cache
def _context() -> list[re.Pattern[str]]:
    """Kept apart, because a pattern that opens with plain text is searched for many times faster than a union."""
    patterns: list[str] = []
    for client in CLIENTS:
        patterns += client.context
    return [re.compile(pattern) for pattern in dict.fromkeys(patterns)]


def _without(patterns: list[re.Pattern[str]], text: str) -> str:
    rest = text
    for pattern in patterns:
        rest = pattern.sub("", rest)
    if len(rest) == len(text):
        return text
    return rest.strip()


def without_context(text: str) -> str:
    return _without(_context(), text)


def without_run_details(client: Client, text: str) -> str:
    """What should be the same in another run: on another day, in another directory."""
    patterns = [re.compile(pattern) for pattern in client.run_details]
    return _without(patterns, without_context(text))


def context_in(text: str) -> list[str]:
    if text.startswith(_SKILL_OPENINGS):
        return [text]
    found = []
    for pattern in _context():
        found += pattern.findall(text)
    return found


def instructions_in(client: Client, text: str) -> list[str]:
    """What the project's authors wrote in a text's context, such as CLAUDE.md, without the paths that it came from.

    They are sorted, since the order in which a client finds them can vary.
    """
    text = text.replace("\r\n", "\n")  # git may check a file out with either
    found = []
    for kind in client.instructions:
        for section in re.findall(kind.section, text):
            found += [entry.strip() for entry in re.findall(kind.entry, section)]
    return sorted(filter(None, found))


def own_part(block: Json) -> Json | None:
    """The block itself if it holds no context, and None if it holds nothing else."""
    if block["type"] != "text":
        return block
    text = as_str(block.get("text"))
    rest = without_context(text)
    if len(rest) == len(text):
        return block
    if not rest:
        return None
    return {**block, "text": rest}


def own_parts(blocks: Iterable[Json]) -> list[Json]:
    return [part for part in map(own_part, blocks) if part]


def said_by_the_user(blocks: Iterable[Json]) -> list[Json]:
    said = []
    for block in blocks:
        is_skill = as_str(block.get("text")).startswith(_SKILL_OPENINGS)
        if block["type"] != "tool_result" and not is_skill:
            said.append(block)
    return own_parts(said)


def is_attribution(block: Json) -> bool:
    text = as_str(block.get("text"))
    return text.startswith(ATTRIBUTION) and "\n" not in text.strip()


def client_of(headers: Mapping[str, str], system: list[Json]) -> Client | None:
    user_agent = headers.get("user-agent", "")
    opening = ""
    if system:
        opening = as_str(system[0].get("text"))

    for client in CLIENTS:
        by_header = user_agent.startswith(client.user_agent) or client.session_header in headers
        if by_header or opening.startswith(client.system_openings):
            return client
    return None


def sub_agent_id(headers: Mapping[str, str]) -> str:
    """Empty for the main agent."""
    for client in CLIENTS:
        id = headers.get(client.sub_agent_header)
        if id:
            return id
    return ""


def side_request(system: list[Json], last_message: list[Json]) -> SideRequest | None:
    if not _any_opens_with(system + last_message, _SIDE_OPENINGS):  # as with nearly every request
        return None

    for side in _SIDE_REQUESTS:
        if side.system:
            if _any_opens_with(system, side.system):
                return side
        elif _any_opens_with(last_message, side.opening):
            return side
    return None


def _any_opens_with(blocks: list[Json], opening: str | tuple[str, ...]) -> bool:
    return any(as_str(block.get("text")).startswith(opening) for block in blocks)
