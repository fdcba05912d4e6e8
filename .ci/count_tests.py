"""Prints how many test targets passed, from a file of Bazel's build events.

A test that was skipped, or could not be built, counts as failed.
"""

import json
import sys
from pathlib import Path


def main(events: Path) -> int:
    tests, passed = set(), set()
    for line in events.read_text().splitlines():
        event = json.loads(line)
        if "testSize" in event.get("configured", {}):
            tests.add(event["id"]["targetConfigured"]["label"])
        if event.get("testSummary", {}).get("overallStatus") == "PASSED":
            passed.add(event["id"]["testSummary"]["label"])
    print(f"{len(passed)} passed, {len(tests - passed)} failed")
    return 0 if passed and tests == passed else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
