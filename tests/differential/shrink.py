"""Cuts a failing case down to the nodes that it needs to fail."""

from collections.abc import Callable
from dataclasses import replace

from tests.differential.case import Case


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    """Every value is known, so any can become an output or an input with no new evaluation."""
    names = [name for node in case.nodes() for name in node.output]
    for name in names:
        if fails(ended := replace(case, outputs=(name,))):
            case = ended
            break
    for name in case.outputs:
        rest = tuple(other for other in case.outputs if other != name)
        if rest and fails(fewer := replace(case, outputs=rest)):
            case = fewer
    for node in reversed(case.nodes()):
        if node in case.nodes() and set(node.output).isdisjoint(case.outputs):
            cut = replace(case, cuts=case.cuts.union(node.output))
            if fails(cut):
                case = cut
    return case
