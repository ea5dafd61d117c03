"""Finding a project's instructions in the context that agent programs add, as they lay it out."""

import pytest

from mockclaude.api.catalog.clients import CLIENTS, instructions_in

CLAUDE_CODE, OPENCODE = CLIENTS
PROJECT = "(project instructions, checked into the codebase)"
AGENTS = "Available agent types for the Agent tool:\n- Plan: Plans. (Tools: Read)\n- judge: Judges. (Tools: All tools)"
SKILLS = (
    "The following skills are available for use with the Skill tool:\n\n"
    "- ship: Ships it.\nAsk first.\n- claude-api: A reference.\nRead it first.\n- init: Starts."
)
STYLE = "# Output Style: terse\nBe terse.\n\n# Tone\nDry."


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


@pytest.mark.parametrize(("home", "newline"), [("/home/ann", "\n"), ("C:\\Users\\Bo (work)", "\r\n")])
def test_files_that_are_checked_in_count_wherever_they_are(home, newline):
    text = reminder(
        "Instructions are shown below.\n\n"
        f"Contents of {home}/.claude/CLAUDE.md (user's private global instructions for all projects):\n\nMine.\n\n"
        f"Contents of {home}/app/.claude/rules/a.md {PROJECT}:\n\nUse tabs.\n\n"
        f"Contents of {home}/app/CLAUDE.md {PROJECT}:\n\n# App{newline}{newline}Run the tests.\n\n"
        f"Contents of {home}/app/CLAUDE.local.md (user's private project instructions, not checked in):\n\nLocal."
    )
    assert instructions_in(CLAUDE_CODE, text) == ["# App\n\nRun the tests.", "Use tabs."]


def test_a_file_that_comes_with_a_tool_result():
    files = [reminder(f"Contents of /app/sub/{name}:\n\nFrom {name}.\n") for name in ("CLAUDE.md", "CLAUDE.local.md")]
    assert instructions_in(CLAUDE_CODE, "\n\n".join(["1\tx", *files])) == ["From CLAUDE.md."]
    text = "<path>/app/sub/x</path>\n\n" + reminder("Instructions from: /app/sub/AGENTS.md\nUse tabs.\n")
    assert instructions_in(OPENCODE, text) == ["Use tabs."]


@pytest.mark.parametrize("wrap", [str, reminder], ids=["a system message", "reminders"])
def test_the_projects_own_style_skills_and_sub_agents(wrap):
    parts = ["# Environment\n - Primary working directory: /app", STYLE, AGENTS, SKILLS, "Today's date is 2026-01-02."]
    assert instructions_in(CLAUDE_CODE, "\n\n".join(map(wrap, parts))) == [
        "judge: Judges. (Tools: All tools)",
        "ship: Ships it.\nAsk first.",
        "terse\nBe terse.\n\n# Tone\nDry.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        reminder("Auto-memory is shown below.\n\nContents of /home/ann/MEMORY.md (user's auto-memory):\n\n> A note."),
        reminder("You can use the following context:\n# gitStatus\nCurrent branch: main"),
        "Contents of notes.md:\n\nWhat the user typed.",
    ],
)
def test_other_text_holds_no_instructions(text):
    assert instructions_in(CLAUDE_CODE, text) == []
