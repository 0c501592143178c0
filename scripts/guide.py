"""Turns a guide into one shell script, on ports that are free, and saves its programs in the current folder.

A line that ends with `&` starts a server, and the script waits for the next of the ports.
"""

import re
import sys
from pathlib import Path

GUIDES_PORTS = ["8080", "9000", "9001"]


def script(guide: str, ports: list[str]) -> str:
    free = dict(zip(GUIDES_PORTS, ports, strict=True))
    guide = re.sub(rf"\b({'|'.join(free)})\b", lambda port: free[port[0]], guide)
    guide = guide.replace("postroom dev &", f"postroom dev --port {ports[0]} &")
    servers = iter(ports)
    lines = ["set -euo pipefail", "trap 'echo The guide has failed: $BASH_COMMAND' ERR"]
    for language, code in re.findall(r"```(sh|python|js)\n(.*?)```", guide, re.DOTALL):
        if language != "sh":
            Path(code.split()[1]).write_text(code)
            continue
        for line in code.splitlines():
            lines.append(line)
            if line.endswith("&"):
                lines.append(f"until curl -s -o /dev/null http://localhost:{next(servers)}; do sleep 0.1; done")
    return "\n".join([*lines, "echo; echo The guide has been followed.", "wait"])


if __name__ == "__main__":
    print(script(Path(sys.argv[1]).read_text(), sys.argv[2:]))
