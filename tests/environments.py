"""Environments of their own, under .envs/, for what cannot share the tests' one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / ".envs"
# Keeps third-party libraries off the network.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
}


def offline(**more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")}
    return {**kept, **OFFLINE, **more}


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def python_with(name, *requirements):
    """The interpreter of a new environment that has the requirements."""
    folder = FOLDER / name
    uv("venv", "--clear", "--python", sys.executable, folder)
    uv("pip", "install", "--compile-bytecode", "--python", folder, *requirements)
    return folder / "bin" / "python"


def node_with(name, *packages):
    folder = FOLDER / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    flags = ["--silent", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
    subprocess.run(["npm", "install", *flags, "--prefix", folder, *packages], check=True)
    return folder
