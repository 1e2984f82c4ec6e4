"""The files behind a URL that a pattern matches, by the rules of `glob` for local paths."""

import fnmatch
from collections.abc import Sequence

from textfeed._base.remote.path import Remote
from textfeed._base.threads import side_by_side

Names = tuple[str, ...]


def files_matching(folder: Remote, parts: Sequence[str]) -> dict[Names, Remote]:
    """The files below `folder` that match a pattern's `parts`, keyed and sorted by their relative paths."""
    children_of = folder.tree(None if "**" in parts else len(parts))
    files: dict[Names, Remote] = {}
    # Breadth first. Each folder comes with the indices of the parts that its children may match.
    level: list[tuple[Names, Remote, set[int]]] = [((), folder, {0})]
    while level:
        listings = side_by_side(children_of, [each for _, each, _ in level])
        above, level = level, []
        for (names, _, indices), children in zip(above, listings, strict=True):
            for name, child, is_folder in children:
                following = _after(name, indices, parts)
                if not is_folder and len(parts) in following:
                    files[*names, name] = child
                elif is_folder and (inner := following - {len(parts)}):
                    level.append(((*names, name), child, inner))
    return dict(sorted(files.items()))


def _after(name: str, indices: set[int], parts: Sequence[str]) -> set[int]:
    """The indices of the parts that may follow `name`. As in `glob`, only a dot matches a leading dot."""
    following = set()
    for first in indices:
        for index, part in enumerate(parts[first:], first):
            if (part[0] == "." or name[0] != ".") and fnmatch.fnmatchcase(name, part):
                following |= {index, index + 1} if part == "**" else {index + 1}
            if part != "**":
                break
    return following
