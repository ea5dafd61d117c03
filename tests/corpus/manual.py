"""The page of figures, for tests that hold it to what they measure."""

from tests.support import ROOT

MANUAL = (ROOT / "docs/explanation/checks.md").read_text(encoding="utf-8")


def row(title, *numbers):
    return " | ".join([f"| {title}", *(f"{number:,}" for number in numbers)]) + " |"
