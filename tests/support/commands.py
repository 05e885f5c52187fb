"""The `fitserve` command, run as a user would run it."""

import json
import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[2]


class Commands:
    def __init__(self, url, folder):
        self.folder = folder
        self.environment = os.environ | {
            "FITSERVE_URL": str(url),
            "XDG_STATE_HOME": str(folder / "state"),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }

    def start(self, *arguments, **streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = ["fitserve", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, **streams
        )

    def run(self, *arguments, input=None, code=0):
        """What it printed, then what it remarked."""
        with self.start(*arguments) as process:
            printed, remarked = process.communicate(input, timeout=120)
        assert process.returncode == code, printed + remarked
        return printed, remarked

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options)[0])
