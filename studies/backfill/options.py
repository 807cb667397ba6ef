"""The options that several of the backfill study's questions share."""

import click

from studies.cli.options import with_options
from studies.cli.predict import split_pairs


def _prices(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> float | dict[str, float] | None:
    if len(given) == 1 and "=" not in given[0]:
        return click.FLOAT(given[0], option, context)
    pairs = split_pairs(context, option, given)
    return {name: click.FLOAT(price, option, context) for name, price in pairs.items()} or None


safety_option = click.option(
    "--safety-factor", default=1.0, show_default=True, help="Multiplies the strength."
)
requirement_options = with_options(
    click.option(
        "--strength",
        multiple=True,
        help="Such as 1.5 or '800 kPa'. Repeat it, each with its --age.",
    ),
    click.option("--age", multiple=True, help="In days. Leave it out if the records have no age."),
)
pumping_options = with_options(
    click.option("--max-solids", type=float, help="The highest solids content that will pump."),
    click.option("--max-yield-stress", help="The highest that will pump, such as '250 Pa'."),
    click.option("--min-slump", help="The lowest that will pump, such as '180 mm'."),
)
cost_option = click.option(
    "--cost",
    "costs",
    multiple=True,
    metavar="[TYPE=]PRICE",
    callback=_prices,
    help="The price of a tonne of binder, or of each type or part. Puts the cheapest mix first.",
)
