"""One step of building a skill, in a build sandbox: python3 main.py STEP [FOLDER]

Standard input has the step's JSON. What it prints goes to the log, and its answer to result.json.
"""

import importlib
import json
import os
import sys

from needs import Failure

STEPS = {
    "survey": "needs",
    "mirrors": "fetch",
    "prepare": "fetch",
    "install": "fetch",
    "packages": "fetch",
    "chosen": "fetch",
    "check": "check",
}


def main() -> int:
    answer = os.path.join(os.path.dirname(os.path.abspath(__file__)), "result.json")
    step = getattr(importlib.import_module(STEPS[sys.argv[1]]), sys.argv[1])
    given = json.load(sys.stdin)
    os.chdir(sys.argv[2] if len(sys.argv) > 2 else "/")
    try:
        result = step(given)
    except (Failure, OSError) as failure:
        result = {"error": str(failure).replace("\0", "").encode(errors="replace").decode()[:900]}
    with open(answer, "w") as out:
        json.dump(result, out)
    return int("error" in result)


if __name__ == "__main__":
    sys.exit(main())
