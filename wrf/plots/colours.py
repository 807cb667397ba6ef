"""The colour of each weighting, which is the same in every figure and in MLflow's charts."""

from wrf.identity import fingerprint

WEIGHTING_COLOURS = {
    "gwo": "#0072B2",
    "woa": "#E69F00",
    "tsa": "#009E73",
    "exact": "#444444",
    "r2": "#CC79A7",
    "rmse": "#56B4E9",
    "uniform": "#BBBBBB",
}
_OF_OTHERS = ("#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#661100", "#117733")


def colour_of(name: str) -> str:
    """A colour that depends on the name alone. No other name takes one of our weightings'."""
    return WEIGHTING_COLOURS.get(name) or _OF_OTHERS[int(fingerprint(name), 16) % len(_OF_OTHERS)]
