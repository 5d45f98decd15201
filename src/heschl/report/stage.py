"""Fill the page with each analysis's section."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from heschl.core import paths
from heschl.core.console import say
from heschl.core.files import atomic
from heschl.core.names import ANALYSES
from heschl.core.params import Params
from heschl.formats.sections import read_section

_PAGE = Path(__file__).with_name("page.html")


def run(params: Params) -> None:
    sections = []
    analyses = [name for kind in ANALYSES for name in params.names(kind)]
    for folder in [paths.FIGURES / "trf", *map(paths.rsa_section, analyses)]:
        section = read_section(folder)
        section["folder"] = folder.as_posix()
        for block in section["blocks"]:
            if block["kind"] == "figure":  # as an image, in which a browser runs nothing
                block["image"] = b64encode((folder / block["file"]).read_bytes()).decode()
        sections.append(section)
    defined = [
        row[0]
        for section in sections
        for block in section["blocks"]
        if block["kind"] == "definitions"
        for row in block["rows"]
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = environment.from_string(_PAGE.read_text(encoding="utf-8"))
    with atomic(paths.REPORT) as draft:
        page.stream(sections=sections, defined=defined).dump(str(draft), "utf-8")
    say(f"Open {paths.REPORT} in a browser.")
