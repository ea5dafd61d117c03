"""Probes each chat of the module that CHATS names, and prints a row for each fault."""

import os
from collections import defaultdict
from importlib import import_module
from importlib.metadata import version

import mockclaude


def faults_of(start):
    try:
        return mockclaude.probe(start, tools=["get_weather"]).faults
    except mockclaude.CheckFailed as failure:
        return failure.report.faults


module = import_module(os.environ["CHATS"])
chats = defaultdict(list)
for name, start in module.CHATS.items():
    found = [f"`{cause.rule}` | `{cause.situation}`" for cause in faults_of(start)]
    for cells in found or ["none |"]:
        chats[cells].append(name)
for cells, names in chats.items():
    print(f"| {module.PACKAGE} | {version(module.PACKAGE)} | {'; '.join(names)} | {cells} |")
