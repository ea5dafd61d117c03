"""Environments of their own, under .envs/, for what cannot share the tests' one."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / ".envs"
LOOPBACK = ROOT / "tests/clients/loopback"
# Keeps third-party libraries off the network.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_RUST": "false",  # native code would go round the guard in LOOPBACK
    "OTEL_SDK_DISABLED": "true",
}
_CLAUDE_CODE = ("TELEMETRY", "ERROR_REPORTING", "AUTOUPDATER")
_OPENCODE = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "SHARE")
# Keeps agent programs off it. They are native, so the guards in LOOPBACK do not reach them.
QUIET_AGENTS = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    **{f"DISABLE_{name}": "1" for name in _CLAUDE_CODE},
    **{f"OPENCODE_DISABLE_{name}": "1" for name in _OPENCODE},
}


def offline(**more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")}
    return {**kept, **OFFLINE, **more}


@cache
def _empty_home():
    return TemporaryDirectory()


def confined(**more):
    """The variables for a third-party client: it finds no credentials, and fails if it reaches beyond loopback."""
    kept = {name: os.environ[name] for name in ("PATH", "LANG", "LC_ALL", "TMPDIR") if name in os.environ}
    guards = {"PYTHONPATH": str(LOOPBACK), "NODE_OPTIONS": f'--require "{LOOPBACK / "preload.cjs"}"'}
    return {**kept, **OFFLINE, **guards, "HOME": _empty_home().name, **more}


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
