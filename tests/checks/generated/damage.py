"""What a faulty client does to a reply. Each function takes its blocks, the index of one, and the app."""

import html
import json

from tests.support import text_block


def rewriting(change):
    """Of the block's text, thinking, data or tool input."""

    def damage(content, index, app):
        block = content[index]
        if block["type"] == "tool_use":
            block = {**block, "input": {key: change(value, app.random) for key, value in block["input"].items()}}
        else:
            key = next(key for key in ("text", "thinking", "data") if key in block)
            block = {**block, key: change(block[key], app.random)}
        return [*content[:index], block, *content[index + 1 :]]

    return damage


def dropped(content, index, app):
    return content[:index] + content[index + 1 :]


def moved(content, index, app):
    rest = dropped(content, index, app)
    rest.insert(app.random.randrange(len(content)), content[index])
    return rest


def doubled(content, index, app):
    return [*content[: index + 1], *content[index:]]


def one_character(text, random):
    index = random.randrange(len(text))
    return f"{text[:index]}{'x' if text.isascii() else '错'}{text[index + 1 :]}"


def start_removed(text, random):
    return text[random.randint(1, max(1, len(text) // 2)) :]


def reworded(text, random):
    """A fifth of it, in one place."""
    words = text.split(" ") if " " in text else list(text)
    length = max(1, len(words) // 5)
    start = random.randrange(len(words) - length + 1)
    words[start : start + length] = ["else" if " " in text else "错"] * length
    return (" " if " " in text else "").join(words)


def encoded(text, random):
    mojibake, lossy = text.encode().decode("latin-1"), text.encode("ascii", "replace").decode()
    return random.choice([json.dumps(text), html.escape(text), mojibake, lossy])


def serialised(content, index, app):
    return [text_block(app.random.choice([str, json.dumps])(content))]


def swapped(content, index, app):
    """For the reply that another user got."""
    owner = next(chat for chat, reply in app.replies if reply == content)
    return app.random.choice([reply for chat, reply in app.replies if chat is not owner] or [content])


def replaced(content, index, app):
    return [text_block(app.sentence())]


DAMAGE = {
    "dropped": dropped,
    "moved": moved,
    "doubled": doubled,
    "trimmed": rewriting(lambda text, random: text.strip()),
    "cut": rewriting(lambda text, random: text[: random.randint(3, max(3, len(text) - 1))]),
    "one character changed": rewriting(one_character),
    "re-encoded": rewriting(encoded),
    "serialised": serialised,
    "swapped": swapped,
}
# What these leave of a short reply could be anyone's words, so often only its place can give them away.
MEASURED_APART = {
    "start removed": rewriting(start_removed),
    "reworded in part": rewriting(reworded),
    "replaced by other words": replaced,
}
