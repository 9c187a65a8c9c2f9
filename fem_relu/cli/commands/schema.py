import json


def command() -> None:
    """Print the JSON Schema of problem files, for editors that check TOML."""
    from fem_relu.problem.schema import ProblemFile

    print(json.dumps(ProblemFile.model_json_schema(), indent=2))
