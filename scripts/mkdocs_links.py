"""A MkDocs hook for links that leave docs/, such as `../examples/quickstart.py`.

Such a link works on the repository's pages, but its target is not part of the site. This hook gives each
target a page that shows its text, and points the link there.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
LINK = re.compile(r"(?<=]\()\.\./([^)#]+)")


def page_name(target: str) -> str:
    return f"repository-{target.strip('/').replace('/', '-')}.md"


def listing(path: Path) -> str:
    """A file as Markdown, or all the programs in a folder."""
    if path.is_dir():
        return "\n".join(map(listing, sorted(path.glob("*.py"))))
    text = path.read_text("utf-8")
    if path.suffix == ".md":
        return text.replace("](../docs/", "](")
    return f"# {path.relative_to(ROOT).as_posix()}\n\n````{path.suffix[1:]}\n{text}````\n"


def on_files(files, config):
    targets = {target for page in files.documentation_pages() for target in LINK.findall(page.content_string)}
    for target in sorted(targets):
        if (ROOT / target).exists():  # Otherwise MkDocs reports the broken link.
            name, content = page_name(target), listing(ROOT / target)
            files.append(File.generated(config, name, content=content, inclusion=InclusionLevel.NOT_IN_NAV))


def on_page_markdown(markdown, **_):
    return LINK.sub(lambda link: page_name(link[1]), markdown)
