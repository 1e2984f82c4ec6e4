"""Slow and plain versions of what the cleaning steps compute."""

import re


def words(text):
    """Right for Latin letters, digits, punctuation and ideographs."""
    return re.findall(r"[一-鿿]|[^\W_一-鿿]+", text.casefold())


def runs(text, n):
    found = words(text)
    return {tuple(found[start : start + n]) for start in range(len(found) - n + 1)}


def first_copies(values):
    """For each repeated value's position, that of its first copy."""
    return {row: values.index(value) for row, value in enumerate(values) if values.index(value) < row}


def contaminated(texts, items, n):
    """For each row that shares a run with an item, the first such item."""
    found = {}
    for row, text in enumerate(texts):
        for number, item in enumerate(items):
            length = min(n, len(words(item)))
            if length and runs(text, length) & runs(item, length):
                found.setdefault(row, number)
    return found


def matches_of(data):
    return {each["row"]: each["match"] for each in data.report.removed[-1]}
