import re


def blocks_in(path):
    """Each block of code, with its language."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", path.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def examples_in(path, language="python"):
    return [text for its_language, text in blocks_in(path) if its_language == language]
