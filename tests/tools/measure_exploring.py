"""What shake and probe find in the pairs, and their false alarms: `python -m tests.tools.measure_exploring`."""

import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

from mockclaude import CheckFailed, probe
from tests.explore.agents import PAIRS
from tests.support import ROOT


def fails_when_probed(index, form):
    pair = PAIRS[index]
    try:
        probe(getattr(pair, form), tools=pair.tools)
    except CheckFailed:
        return True
    return False


def probed():
    forms = [(index, form) for index in range(len(PAIRS)) for form in ("faulty", "correct")]
    with ProcessPoolExecutor() as pool:
        failed = pool.map(fails_when_probed, *zip(*forms, strict=True))
        return {(PAIRS[index].name, form) for (index, form), fails in zip(forms, failed, strict=True) if fails}


def shaken():
    command = [sys.executable, "-m", "pytest", "-n", "auto", "tests/explore/happy_paths.py", "--mockclaude-shake=all"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    assert f"Shook {2 * len(PAIRS)} tests" in output, output[-3000:]
    return set(re.findall(r"^FAILED \S+\[(\S+)-(faulty|correct)\]", output, re.MULTILINE))


if __name__ == "__main__":
    results = {"shake": shaken(), "probe": probed()}
    results["either"] = results["shake"] | results["probe"]
    for way, failed in results.items():
        missed = [pair.name for pair in PAIRS if (pair.name, "faulty") not in failed]
        false_alarms = sorted(name for name, form in failed if form == "correct")
        print(
            f"{way}: found {len(PAIRS) - len(missed)} of {len(PAIRS)}; false alarms: {false_alarms}; missed: {missed}"
        )
