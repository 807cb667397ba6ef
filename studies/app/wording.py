"""Rewords the commands' messages, so that they name the page's screens and fields, not options."""

import re
from collections.abc import Mapping

_SHEET_OPTION = r"--(?:[a-z-]+-column|target|group|inputs|sheet)\b"
"""A pattern for the options that the Sheet page sets."""
_ON_SHEET_PAGE = "on the Sheet page"
_REPLACEMENTS = {
    r" MLflow's @current is behind until the next run\.": "",
    r" A question takes such options from site\.toml.*": "",
    r"site\.toml has changed": "What you have said of the sheet has changed",
    r"as site\.toml says": "as you have said",
    r' in site\.toml(, and it can be set)?:? under \[\[settled\]\].*?"\.': r" in a reply\1.",
    r'write \S+ = ".*?" in site\.toml, or give ' + _SHEET_OPTION: f"say so {_ON_SHEET_PAGE}",
    r", which has a study of its own: run `.*?`": "",
    r"Put the right sheet back or, if this one is meant, run: .*": (
        "If it holds only the new rows, they belong under the earlier ones, in one sheet. If it is "
        f"the wrong file, go back to the other {_ON_SHEET_PAGE}. To give up the earlier rows, run "
        "the study."
    ),
    r'write sheet = "NAME" in site\.toml, or run the study with --sheet': (
        f"choose the worksheet {_ON_SHEET_PAGE}"
    ),
    r"The `plan` command applies": "“Plan a shot” applies",
    r", which site\.toml names as the data": ". Upload the sheet again",
    r" run: .*": " run the study, on the Study page.",
    r"Choose one with --study, or by data in site\.toml": f"Choose its sheet {_ON_SHEET_PAGE}",
    r"Run one first, with --data FILE.*?--home": f"Add the records {_ON_SHEET_PAGE}",
    r"[Rr]un the study's command again": "Run the study again",
    r"Run the study on their results": "Add their results to the sheet",
    r"run the study on its readings": f"add its readings {_ON_SHEET_PAGE}",
    r"Add the unit to its header, as in .*?, and run the study again": (
        f"Give its unit {_ON_SHEET_PAGE}"
    ),
    r"([Rr])un the study again with " + _SHEET_OPTION: rf"\1ead a column as such, {_ON_SHEET_PAGE}",
    rf"Name it with {_SHEET_OPTION}; the columns are .*": (
        f"Give its column that role {_ON_SHEET_PAGE}."
    ),
    r"If (it|one) is a result or bookkeeping, name the other inputs with --inputs\.( If .*)?": (
        rf"If \1 is a result or bookkeeping, or has a role, say so {_ON_SHEET_PAGE}."
    ),
    r"is not of the site of .*?\. (?=If it holds)": "has none of the site's earlier rows. ",
    r"not among (--inputs|those asked for)": "left out by your choice",
    r"--inputs would keep it": f"You can make it an input {_ON_SHEET_PAGE}",
    r"\. " + _SHEET_OPTION + " changes that": f". Confirm or change that {_ON_SHEET_PAGE}",
    _SHEET_OPTION + " changes that": f"confirm or change that {_ON_SHEET_PAGE}",
    rf"(?:with|in) (?:{_SHEET_OPTION}|`inspect`)": _ON_SHEET_PAGE,
    _SHEET_OPTION: "the Sheet page",
    r"with --receptors": "on the Receptors page",
    r", as (?:in|with) --.*?(?=\.(?:\s|$))": "",
    r"(is not a known unit\.) The units are: .*": r"\1 Check the number and its unit.",
    r"or repeat --distance": "or put a space after the comma",
    r"Add --law-units us if .*": "Choose them under --law-units.",
    r" Run `python -m studies\.general`.*": "",
}
"""A pattern in a message → its replacement. They are applied in this order."""
_OPTION_IN_MESSAGE = re.compile(
    r"(?<![\w-])--([a-z][a-z-]*)(?: '[^']*=VALUE'| EAST,NORTH(?:,LEVEL)?)?"
)
"""An option, with any placeholder for its value. The group is its name without the dashes."""


def in_page_words(text: str, labels: Mapping[str, str]) -> str:
    """Reword a message. `labels` has the form's label for each option.

    >>> in_page_words("Say where the shot is, with --at EAST,NORTH.", {"at": "Place"})
    'Say where the shot is, with “Place”.'
    """
    for pattern, replacement in _REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    return _OPTION_IN_MESSAGE.sub(
        lambda match: f"“{labels[match[1]]}”" if match[1] in labels else match[0], text
    )


def options_in(text: str) -> list[str]:
    """The options that a message names, without their dashes."""
    return _OPTION_IN_MESSAGE.findall(text)
