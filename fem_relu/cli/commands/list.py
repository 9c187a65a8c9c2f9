from fem_relu.cli.options import JsonOption
from fem_relu.cli.terminal import show_json, show_table
from fem_relu.problem.registry import registered, title


def command(as_json: JsonOption = False) -> None:
    """List the problems that come with the package."""
    titles = {name: title(path) for name, path in registered().items()}
    if as_json:
        show_json({"problems": [{"name": name, "title": text} for name, text in titles.items()]})
    else:
        show_table(list(titles.items()))
