"""Prints how many test targets passed. One that was skipped or not built has failed.

Usage: count_tests.py LIST_OF_TESTS BUILD_EVENTS_JSON
"""

import json
import sys
from pathlib import Path


def main(test_list: Path, events: Path) -> int:
    passed = {
        event["id"]["testSummary"]["label"]
        for event in map(json.loads, events.read_text().splitlines())
        if event.get("testSummary", {}).get("overallStatus") == "PASSED"
    }
    failed = set(test_list.read_text().split()) - passed
    print(f"{len(passed)} passed, {len(failed)} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
