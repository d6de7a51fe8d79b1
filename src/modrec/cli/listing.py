"""`modrec list`."""

from __future__ import annotations

from typing import Annotated

import typer

from modrec.cli.common import AsJson, print_json, print_table
from modrec.errors import InputError


def list_shipped(
    recipe: Annotated[
        str | None, typer.Argument(metavar="[RECIPE]", help="Print this recipe, to copy and edit.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the shipped models, recipes, methods and their groups, presets and boards."""
    import tomllib

    from modrec.flow.compare.plan import groups
    from modrec.flow.recipe_files import method_recipes, shipped_recipes
    from modrec.hw_build.boards import BOARDS
    from modrec.intnet.modelfile import shipped_models
    from modrec.signals import preset, preset_names

    paths = shipped_recipes() | method_recipes()
    texts = {name: path.read_text(encoding="utf-8") for name, path in paths.items()}
    if recipe is not None:
        if (recipe := recipe.lower()) not in texts:
            raise InputError(f"{recipe}: no such shipped recipe; choose from {', '.join(texts)}")
        if as_json:
            print_json(tomllib.loads(texts[recipe]))
        else:
            print(texts[recipe], end="")
        return
    recipes = {name: tomllib.loads(text)["description"] for name, text in texts.items()}
    shipped = {
        "models": {name: recipes[name] for name in shipped_models()},
        "recipes": {name: recipes[name] for name in shipped_recipes()},
        "methods": {name: recipes[name] for name in method_recipes()},
        "groups": {name: ", ".join(members) for name, members in groups().items()},
        "presets": {name: preset(name).description for name in preset_names()},
        "boards": {board.name: board.part for board in BOARDS},
    }
    if as_json:
        print_json(shipped)
        return
    for kind, items in shipped.items():
        print_table((kind.capitalize(), ""), items.items())
