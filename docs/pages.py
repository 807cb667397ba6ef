"""A page of the manual as steps: commands, and the places that show what they gave.

A comment above a `text` block or a picture says where its content comes from:

    <!-- stdout -->                  what the last command above it printed; `stderr` is its notes
    <!-- file lab.csv -->            a file in the folder where the commands ran
    <!-- picture wall.png -->        a picture there; of a report, its first page

After the first two may come `from "A"` and `until "B"`, which keep the lines from the first that
matches A to the one before B, and `without "C"`, which cuts C out. Each is a regular expression.
"""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parent
README = DOCS.parent / "README.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
GUIDES = sorted(DOCS.glob("guide-*.md"))

_WIDTH = 100
_STEP = re.compile(
    r"^```sh\n(?P<commands>.*?)^```"
    r"|^<!-- (?P<source>stdout|stderr|file \S+)(?P<cuts>[^\n]*) -->\n```text\n(?P<text>.*?)^```"
    r"|^<!-- picture (?P<made>\S+) -->\n!\[[^\]]*\]\((?P<shown>[^)]+)\)",
    re.S | re.M,
)


@dataclass(frozen=True)
class Command:
    line: str


@dataclass(frozen=True)
class Output:
    source: str
    cuts: dict[str, str]
    text: str
    span: tuple[int, int]
    """Where `text` is in the page."""

    def taken_from(self, stdout: str, stderr: str, folder: Path) -> str:
        """What the block should hold, after a command in `folder` that printed these."""
        printed = {"stdout": stdout, "stderr": stderr}.get(self.source)
        if printed is None:
            printed = (folder / self.source.removeprefix("file ")).read_text("utf-8")
        lines = printed.replace(str(folder.resolve()), "…").splitlines()
        if "from" in self.cuts:
            lines = lines[_first(self.cuts["from"], lines) :]
        if "until" in self.cuts:
            lines = lines[: 1 + _first(self.cuts["until"], lines[1:])]
        if "without" in self.cuts:
            lines = [re.sub(self.cuts["without"], "", line) for line in lines]
        return "\n".join(_wrapped(line.rstrip()) for line in lines).strip("\n") + "\n"


@dataclass(frozen=True)
class Picture:
    made: str
    shown: Path


def steps_of(page: Path) -> list[Command | Output | Picture]:
    steps: list[Command | Output | Picture] = []
    for found in _STEP.finditer(page.read_text("utf-8")):
        if found["source"]:
            cuts = dict(re.findall(r'(from|until|without) "([^"]*)"', found["cuts"]))
            steps.append(Output(found["source"], cuts, found["text"], found.span("text")))
        elif found["made"]:
            steps.append(Picture(found["made"], page.parent / found["shown"]))
        else:
            lines = found["commands"].replace("\\\n", "").splitlines()
            steps += [Command(line) for line in lines if line.startswith("python -m studies")]
    return steps


def _first(pattern: str, lines: list[str]) -> int:
    for number, line in enumerate(lines):
        if re.search(pattern, line):
            return number
    raise LookupError(f"No line matches {pattern!r} in:\n" + "\n".join(lines))


def _wrapped(line: str) -> str:
    """A sentence is folded, as a terminal would fold it. A row of a table is not."""
    is_row = "  " in line.strip() or line.count(",") > line.count(", ") + 2
    if is_row:
        return line
    return textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False)
