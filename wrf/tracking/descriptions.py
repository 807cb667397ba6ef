"""The Markdown on MLflow's pages."""

import json
import re
import textwrap

from wrf.identity import fingerprint

_SETS_THE_URI = "mlflow.set_tracking_uri("


def as_typed(text: str) -> str:
    """Users' text, which Markdown will show as it is.

    >>> as_typed("*pit_1* <b>.csv")
    '&#42;pit_1&#42; &#60;b&#62;.csv'
    """
    marks = r"[\\`*\[\]<>&#|~$\n\r]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)"
    return re.sub(marks, lambda mark: f"&#{ord(mark[0])};", text)


def uri_line(tracking_uri: str) -> str:
    """The line of Python that points MLflow at a store."""
    return f"{_SETS_THE_URI}{json.dumps(tracking_uri, ensure_ascii=False)})"


def how_to_load(tracking_uri: str, model_uri: str, parameters: str = "") -> str:
    """A program that loads a model for use and predicts its example, as a block of code.

    It prints few columns, since pandas would hide the middle of a wide table, and so the bound.
    """
    params = f", params={parameters}" if parameters else ""
    program = f"""\
        import mlflow

        {uri_line(tracking_uri)}
        model = mlflow.pyfunc.load_model({json.dumps(model_uri, ensure_ascii=False)})
        answer = model.predict(model.input_example{params})
        print(answer.filter(["prediction", "lower", "upper", "outside"]))
        print(answer["notes"][0])"""
    return f"```python\n{textwrap.dedent(program)}\n```"


def wording_of(description: str) -> str:
    """A fingerprint that an edit changes, and the move of a home does not."""
    lines = [line for line in description.splitlines() if not line.startswith(_SETS_THE_URI)]
    return fingerprint(lines)[:8]
