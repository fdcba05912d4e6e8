"""Turns the benchmark's --json files into Markdown tables, on stdout, and one chart."""

import argparse
from pathlib import Path

from tests.bench import chart
from tests.bench.report import Table
from tests.bench.results import Report


def main() -> None:
    parser = argparse.ArgumentParser(prog="publish", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="where to write the chart")
    args = parser.parse_args()
    try:
        reports = [Report.read(file) for file in args.files]
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read the benchmark's results: {error}")
    for report in reports:
        table = Table(report)
        for result in report.results:
            table.add(result)
        table.finish()
        print()
    if args.chart:
        args.chart.write_text(chart.draw(reports))


if __name__ == "__main__":
    main()
