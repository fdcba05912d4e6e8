"""Fetches or exports models at pinned revisions, and records onnxruntime's results for them."""

import argparse
import logging
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from tests.models import cache, data_sets
from tests.models.oracle import Oracle
from tests.models.recipes import audio, generation, light, tabular, text, vision
from tests.models.recipes.recipe import Recipe, model_file

RECIPES = {
    recipe.card.name: recipe
    for family in (vision, text, audio, generation, tabular, light)
    for recipe in family.RECIPES
}


def _build(recipe: Recipe, directory: Path) -> None:
    recipe.export(directory / "model.onnx")
    oracle = Oracle(directory / "model.onnx")
    for index, feed in enumerate(recipe.feeds(oracle)):
        data_set = data_sets.path(directory, index)
        data_sets.write(data_set, "input", oracle.select(feed))
        data_sets.write(data_set, "output", oracle.run(feed))
    recipe.card.save(directory)


def fetch(recipe: Recipe) -> None:
    destination = cache.MODELS / recipe.card.name
    if destination.exists():
        return
    if recipe.needs:
        fetch(RECIPES[recipe.needs])
    cache.MODELS.mkdir(parents=True, exist_ok=True)
    # A model's folder appears whole or not at all.
    with tempfile.TemporaryDirectory(dir=cache.MODELS, prefix=".") as scratch:
        directory = Path(scratch, recipe.card.name)
        directory.mkdir()
        _build(recipe, directory)
        directory.rename(destination)


def main() -> int:
    parser = argparse.ArgumentParser(prog="fetch", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="default: every model")
    parser.add_argument("--list", action="store_true", help="print the models' names")
    args = parser.parse_args()
    if args.list:
        print("\n".join(RECIPES))
        return 0
    if unknown := [name for name in args.names if name not in RECIPES]:
        parser.error(f"no model {', '.join(unknown)}; choose from {', '.join(RECIPES)}")

    # The exporters and quantisers narrate every node.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    failed = []
    for name in args.names or RECIPES:
        try:
            fetch(RECIPES[name])
            print(model_file(name), flush=True)
        except Exception:  # One model's failure must not cost the others.
            traceback.print_exc()
            failed.append(name)
    if failed:
        print(f"error: could not fetch {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
