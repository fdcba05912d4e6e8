"""Prints coefficients.h: minimax polynomials, and the digits of 1 / (2 pi)."""

import itertools
import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, getcontext

getcontext().prec = 80
Function = Callable[[Decimal], Decimal]
ONE = Decimal(1)
GRID_POINTS = 400
DIGIT_BITS = 26
DIGIT_COUNT = 45


def series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The sum of a series in which term k is ratio(k) times term k - 1."""
    total = term = first
    for k in itertools.count(1):
        term *= ratio(k)
        if total + term == total:
            break
        total += term
    return total


def atan_over_x(z: Decimal) -> Decimal:
    """With z = x * x, as in the functions below."""
    return series(1 / (1 + z), lambda k: 2 * k * z / ((2 * k + 1) * (1 + z)))


def pi() -> Decimal:
    return 4 * atan_over_x(ONE)


PI = pi()
LN2 = Decimal(2).ln()


def erf_over_x(z: Decimal) -> Decimal:
    return series(2 * (-z).exp() / PI.sqrt(), lambda k: 2 * z / (2 * k + 1))


def erfc(x: Decimal) -> Decimal:
    return 1 - x * erf_over_x(x * x)


def exp_tail(r: Decimal) -> Decimal:
    return series(ONE / 2, lambda k: r / (k + 2))


def atanh_tail(z: Decimal, power: int) -> Decimal:
    return series(Decimal(2) / power, lambda k: z * (power + 2 * k - 2) / (power + 2 * k))


def sin_tail(z: Decimal) -> Decimal:
    return series(-ONE / 6, lambda k: -z / ((2 * k + 2) * (2 * k + 3)))


def cos_tail(z: Decimal) -> Decimal:
    return series(-ONE / 2, lambda k: -z / ((2 * k + 1) * (2 * k + 2)))


def erf_odds_root(x: Decimal) -> Decimal:
    return (erf_over_x(x * x) / erfc(x)).sqrt().sqrt()


def erfc_argument(t: Decimal) -> Decimal:
    return 3 * (1 + t) / (1 - t)


@dataclass
class Fit:
    name: str
    comment: str
    function: Function
    weight: Function  # turns the polynomial's error into that of the final result
    low: Decimal
    high: Decimal
    f32_terms: int
    f64_terms: int


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    for i in range(len(rows)):
        rows[i:] = sorted(rows[i:], key=lambda row: -abs(row[i]))
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def remez(bases: list[list[Decimal]], goals: list[Decimal]) -> list[Decimal]:
    """The combination of the columns of `bases` with the least largest error."""
    count = len(bases[0]) + 1
    reference = [(2 * k + 1) * len(goals) // (2 * count) for k in range(count)]
    for _ in range(30):
        rows = [[*bases[i], Decimal((-1) ** k), goals[i]] for k, i in enumerate(reference)]
        coefficients = solve(rows)[:-1]
        errors = [
            sum(c * b for c, b in zip(coefficients, basis, strict=True)) - goal
            for basis, goal in zip(bases, goals, strict=True)
        ]
        runs = itertools.groupby(enumerate(errors), key=lambda point: point[1] > 0)
        peaks = [max(run, key=lambda point: abs(point[1]))[0] for _, run in runs]
        while len(peaks) > count:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        if peaks == reference or len(peaks) < count:
            break
        reference = peaks
    return coefficients


def polynomial(fit: Fit, terms: int, struct_format: str) -> list[float]:
    """Lowest power first. Later coefficients make up for the rounding of earlier ones."""
    steps = [(k + ONE / 2) / GRID_POINTS for k in range(GRID_POINTS)]
    grid = [fit.low + (fit.high - fit.low) * t * t * (3 - 2 * t) for t in steps]
    weights = [abs(fit.weight(x)) for x in grid]
    goals = [fit.function(x) * w for x, w in zip(grid, weights, strict=True)]
    bases = [[w * x**k for k in range(terms)] for x, w in zip(grid, weights, strict=True)]
    coefficients = remez(bases, goals)
    columns = list(zip(*bases, strict=True))
    products = [[sum(map(operator.mul, a, b), Decimal(0)) for b in columns] for a in columns]
    for k in range(terms):
        (value,) = struct.unpack(struct_format, struct.pack(struct_format, float(coefficients[k])))
        lost = coefficients[k] - Decimal(value)
        coefficients[k] = Decimal(value)
        least_squares = solve([[*row[k + 1 :], lost * row[k]] for row in products[k + 1 :]])
        for later, change in enumerate(least_squares, k + 1):
            coefficients[later] += change
    return [float(value) for value in coefficients]


def fits() -> list[Fit]:
    zero = Decimal(0)
    ln2 = LN2 * Decimal("1.001")  # the reduction's rounding can overshoot
    log_z = Decimal("0.02944")
    sin_z = (PI / 4) ** 2 * Decimal("1.001")
    return [
        Fit("WideExp", "(e^r - 1 - r) / r^2, for |r| <= ln 2.",
            exp_tail, lambda r: r * r / r.exp(), -ln2, ln2, 6, 13),
        Fit("Exp", "The same for |r| <= ln 2 / 2, and only good enough for e^r.",
            exp_tail, lambda r: r * r / r.exp(), -ln2 / 2, ln2 / 2, 4, 10),
        Fit("Expm1", "The same, and good enough for e^r - 1.",
            exp_tail, lambda r: r * r / (r.exp() - 1), -ln2 / 2, ln2 / 2, 5, 11),
        Fit("Log", "(2 atanh s - 2 s) / s^3 in z = s^2, for |s| <= 3 - 2 sqrt 2.",
            lambda z: atanh_tail(z, 3), lambda z: z, zero, log_z, 3, 7),
        Fit("PreciseLog", "(2 atanh s - 2 s - 2 s^3 / 3) / s^5, likewise.",
            lambda z: atanh_tail(z, 5), lambda z: z * z, zero, log_z, 0, 8),
        Fit("PowLog", "As for kLogF64, and good enough for an f32 power.",
            lambda z: atanh_tail(z, 3), lambda z: z, zero, log_z, 0, 5),
        Fit("PowExp", "As for kExpF64, likewise.",
            exp_tail, lambda r: r * r / r.exp(), -ln2 / 2, ln2 / 2, 0, 6),
        Fit("Sin", "(sin r - r) / r^3 in z = r^2, for |r| <= pi / 4.",
            sin_tail, lambda z: z, zero, sin_z, 3, 6),
        Fit("Cos", "(cos r - 1) / r^2, likewise.",
            cos_tail, lambda z: z, zero, sin_z, 4, 7),
        Fit("Atan", "(atan x - x) / x^3 in z = x^2, for |x| <= 1.",
            lambda z: (atan_over_x(z) - 1) / z, lambda z: z, zero, ONE, 8, 20),
        Fit("ErfOdds", "(erf x / (x erfc x))^(1/4), for 0 <= x <= 3.7.",
            erf_odds_root, lambda x: erfc(x) / erf_odds_root(x), zero, Decimal("3.7"), 11, 0),
        Fit("SmallErf", "erf x / x - 1 in z = x^2, for |x| <= 1.",
            lambda z: erf_over_x(z) - 1, lambda _: ONE, zero, ONE, 0, 12),
        Fit("ScaledErfc", "e^(x^2) erfc x in t = (x - 3) / (x + 3), for 1 <= x <= 6.",
            lambda t: erfc(erfc_argument(t)) * (erfc_argument(t) ** 2).exp(),
            lambda t: (-erfc_argument(t) ** 2).exp(), -ONE / 2, ONE / 3, 0, 13),
    ]  # fmt: skip


def array(element: str, name: str, values: list[str]) -> str:
    return f"inline constexpr {element} k{name}[] = {{{', '.join(values)}}};"


def main() -> None:
    guard = "KILN_COMPILER_MATH_COEFFICIENTS_H_"
    print(f"#ifndef {guard}\n#define {guard}\n")
    print("// Written by fit_coefficients.py. The lowest power comes first.\n")
    print("#include <cstdint>\n\nnamespace kiln::math {\n")
    for fit in fits():
        print(f"// {fit.comment}")
        if fit.f32_terms:
            values = polynomial(fit, fit.f32_terms, "f")
            print(array("double", fit.name + "F32", [f"{value:.9g}" for value in values]))
        if fit.f64_terms:
            values = polynomial(fit, fit.f64_terms, "d")
            print(array("double", fit.name + "F64", [repr(value) for value in values]))
        print()
    getcontext().prec = 400
    bits = int(2 ** (DIGIT_BITS * DIGIT_COUNT) / (2 * pi()))
    digits = [bits >> (DIGIT_BITS * k) & (2**DIGIT_BITS - 1) for k in range(DIGIT_COUNT)]
    print("// The digits of 1 / (2 pi), after the point.")
    print(f"inline constexpr int kTurnDigitBits = {DIGIT_BITS};")
    print(array("int32_t", "TurnDigits", [hex(digit) for digit in reversed(digits)]))
    print(f"\n}}  // namespace kiln::math\n\n#endif  // {guard}")


if __name__ == "__main__":
    main()
