"""Compiles and runs models with Kiln, judges the results, and prints a Markdown table."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.models import accuracy, cache, commands, usage

ACCURACY = ["Model", "Source", "Target", "Result", "Largest error", "Limit"]
COST = ["Compile time", "Compile memory", "Bundle"]


def _megabytes(size: float) -> str:
    return f"{size / 1e6:.{2 if size < 1e7 else 0}f} MB"


def _cost(kiln: Path, model_dir: Path, options: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as bundle:
        timed = [sys.executable, "-S", usage.__file__, str(commands.TIMEOUT_SECONDS - 1)]
        compile_ = [str(kiln), "compile", f"{model_dir}/model.onnx", "-o", bundle, *options]
        seconds, memory = map(float, commands.run(*timed, *compile_, quiet=True).split())
        size = sum(file.stat().st_size for file in Path(bundle).iterdir())
    return [f"{seconds:.1f} s", _megabytes(memory), _megabytes(size)]


def _verdict(kiln: Path, model_dir: Path, options: list[str]) -> accuracy.Verdict:
    with tempfile.TemporaryDirectory() as results:
        folders = ["--inputs", str(model_dir), "--outputs", results]
        commands.run(kiln, "run", model_dir / "model.onnx", *options, *folders, quiet=True)
        return accuracy.judge_all(model_dir, Path(results))


def _check(args: argparse.Namespace, model_dir: Path, target: str) -> bool:
    card = cache.Card.load(model_dir)
    options = commands.target_options(target, args.cpu)
    row = [card.name, card.source, target]
    try:
        verdict = _verdict(args.kiln, model_dir, options)
        cost = [] if args.accuracy_only else _cost(args.kiln, model_dir, options)
    except (commands.CommandError, accuracy.MismatchError) as failure:
        print(f"{card.name} ({target}): {failure}", file=sys.stderr)
        commands.print_row([*row, f"FAIL: {failure}"])
        return False
    result = "pass" if verdict.passed else "FAIL"
    commands.print_row([*row, result, f"{verdict.error:.1e}", f"{verdict.limit:.1e}", *cost])
    return verdict.passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="default: every model")
    parser.add_argument("--target", choices=["native", "wasm"], help="default: both")
    parser.add_argument("--folder", type=Path, help="a folder of models to use, not the suite's")
    parser.add_argument("--accuracy-only", action="store_true", help="skip the timed compile")
    commands.add_kiln_options(parser)
    args = parser.parse_args()

    if args.folder:
        folder = args.folder.absolute()
        models = [folder / name for name in args.names] or sorted(folder.glob("*"))
        if not models or not all((model / "card.json").exists() for model in models):
            parser.error(f"{args.folder} does not hold these models")
    else:
        models = cache.require(args.names)
    targets = [args.target] if args.target else ["native", "wasm"]

    commands.print_header(ACCURACY if args.accuracy_only else ACCURACY + COST)
    passed = [_check(args, model, target) for model in models for target in targets]
    print(f"\n{sum(passed)} of {len(passed)} pass.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
