"""Runs the manual's commands, and rewrites the output and the pictures that its pages show.

    python -m docs.refresh [--keep FOLDER] [PAGE ...]

The README and each guide run in a folder of their own. `docs.pages` says how a page marks what it
shows. Pictures of reports need Chromium.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from PIL import Image
from playwright.sync_api import sync_playwright

from docs.pages import GUIDES, README, Command, Output, Picture, steps_of

A4 = {"width": 794, "height": 1123}


def refresh(page: Path, folder: Path) -> None:
    text, shown, printed = page.read_text("utf-8"), [], ("", "")
    for step in steps_of(page):
        if isinstance(step, Output):
            shown.append((step.span, step.taken_from(*printed, folder)))
        elif isinstance(step, Picture):
            take_picture(folder / step.made, step.shown)
        else:
            printed = run(step, folder)
    for (start, end), output in reversed(shown):
        text = text[:start] + output + text[end:]
    page.write_text(text, "utf-8")


def run(command: Command, folder: Path) -> tuple[str, str]:
    words = shlex.split(command.line, comments=True)[1:]
    if "--split-column" in words:  # This example is for a sheet of the reader's own.
        return "", ""
    click.echo(command.line)
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        raise click.ClickException(done.stderr)
    return done.stdout, done.stderr


def take_picture(made: Path, shown: Path) -> None:
    if made.suffix != ".html":
        shutil.copyfile(made, shown)
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=A4)
        page.goto(made.as_uri())
        page.emulate_media(media="print")
        page.add_style_tag(content="#first-page { padding: 12mm; }")  # the paper's margin
        page.locator("#first-page").screenshot(path=shown)
    Image.open(shown).convert("RGB").quantize().save(shown)


@click.command(help=__doc__)
@click.option("--keep", type=click.Path(path_type=Path), help="Run here, and resume next time.")
@click.argument("pages", nargs=-1, type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(keep: Path | None, pages: tuple[Path, ...]) -> None:
    with TemporaryDirectory() as temporary:
        for page in pages or [README, *GUIDES]:
            folder = (keep or Path(temporary)).resolve() / page.stem
            folder.mkdir(parents=True, exist_ok=True)
            refresh(page, folder)
    click.echo("Now read `git diff`, and see that the sentences still agree with the output.")


if __name__ == "__main__":
    main()
