"""The report, as plain data for JSON and as tables made from that data."""

import dataclasses
import os
import platform
import re
from pathlib import Path
from typing import Any

from benchmarks.child import cores
from benchmarks.job import Job, version_of
from benchmarks.runner import Measured
from benchmarks.verdicts import judge

CORE_LIBRARIES = ("numpy", "pyarrow", "numba", "tokenizers", "gigatoken")


def machine() -> dict[str, Any]:
    import textfeed

    hardware: dict[str, Any] = {"processor": platform.processor(), "cores": cores()}
    if platform.system() == "Linux":
        names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        hardware["processor"] = names[0] if names else platform.machine()
        hardware["memory GB"] = round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9)
        hardware["load at the start"] = round(os.getloadavg()[0], 2)
    versions = {"python": platform.python_version(), "textfeed": textfeed.__version__}
    versions |= {name: version for name in CORE_LIBRARIES if (version := version_of(name))}
    return {"hardware": hardware | {"system": platform.platform()}, "versions": versions}


def job_report(job: Job, measured: list[Measured]) -> dict[str, Any]:
    sides = [
        {
            "name": each.side.name,
            "label": each.side.label,
            "versions": {name: version_of(name) for name in each.side.libraries},
            "skipped": each.skipped,
            "error": each.error,
            "figures": each.figures,
            "runs": each.runs,
        }
        for each in measured
    ]
    targets = [
        dataclasses.asdict(each) | {"meets must": each.meets(each.must), "meets goal": each.meets(each.goal)}
        for each in judge(job, measured)
    ]
    source = {"input": job.file.name, "input MB": job.file.stat().st_size / 1e6}
    return {"title": job.title, **source, "unit": job.unit, "sides": sides, "targets": targets}


def is_sound(report: dict[str, Any]) -> bool:
    """No side failed, and those that were compared agree. A missed target is a finding, not a failure."""
    has_error = any(side["error"] for side in report.get("sides", ()))
    return not has_error and all(target["value"] is not None for target in report.get("targets", ()))


def machine_text(report: dict[str, Any]) -> str:
    return "\n".join(
        _pairs(report[part], ": " if part == "hardware" else " ") for part in ("hardware", "versions")
    )


def job_text(name: str, report: dict[str, Any]) -> str:
    if "skipped" in report:
        return f"\n## {name}\n\nSkipped: {report['skipped']}"
    ran = [side for side in report["sides"] if side["runs"]]
    parts = [f"\n## {name}: {report['title']}", f"Input: {report['input']}, {_number(report['input MB'])} MB"]
    if ran:
        versions = {name: version for side in ran for name, version in side["versions"].items()}
        parts[-1] += f". Runs: {len(ran[0]['runs'])}." + (
            f" With {_pairs(versions, ' ')}." if versions else ""
        )
        parts.append(_sides_table(ran, report["unit"]))
    if report["targets"]:
        parts.append(_table([["Target", "Measured", "Must", "Goal"], *map(_target_row, report["targets"])]))
    notes = [f"- {side['label']}: {side['skipped']}" for side in report["sides"] if side["skipped"]]
    notes += [f"- {side['label']} FAILED: {side['error']}" for side in report["sides"] if side["error"]]
    return "\n\n".join([*parts, "\n".join(notes)] if notes else parts)


def _sides_table(sides: list[dict[str, Any]], unit: str) -> str:
    main = "seconds" if unit == "s" else "rate"
    names = list(dict.fromkeys(name for side in sides for name in side["figures"]))
    others = [name for name in names if name not in ("seconds", "rate")]
    rows = [["Side", *([unit, "range"] if main in names else []), *others]]
    for side in sides:
        figures, row = side["figures"], [side["label"]]
        if main in names:
            values = [run[main] for run in side["runs"]]
            row += [_number(figures[main]), f"{_number(min(values))} to {_number(max(values))}"]
        rows.append(row + [_number(figures[name]) if name in figures else "" for name in others])
    return _table(rows)


def _target_row(target: dict[str, Any]) -> list[str]:
    row = [target["name"], "RESULTS DIFFER" if target["value"] is None else _number(target["value"])]
    for level in ("must", "goal"):
        verdict = {True: " met", False: " MISSED", None: ""}[target[f"meets {level}"]]
        sign = ">=" if target["is_floor"] else "<="
        row.append("" if target[level] is None else f"{sign} {target[level]:g}{verdict}")
    return row


def _pairs(values: dict[str, Any], between: str) -> str:
    return ", ".join(f"{name}{between}{value}" for name, value in values.items())


def _number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 2 if abs(value) >= 1 else 3}f}"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
