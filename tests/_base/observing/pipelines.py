"""Random programs that filter, map and tokenize two datasets. Run as: pipelines.py MODE WORLD TIER.

It prints what each program gives, and the state that it leaves. The mode "plain" uses no textfeed.
The tier "quick" has every seventh program, and "slow" has the others.
"""

import contextlib
import io
import json
import os
import random
import sys
import types
import warnings
from pathlib import Path

import numpy as np

PRELUDE = """
import bisect, collections, functools, itertools, os, pathlib, random, sqlite3
import numpy as np
seen, known, ids, log, memo, stack = set(), [], {}, [], {}, []
counts, numbers, rng = collections.Counter(), itertools.count(), np.random.default_rng(SEED)
own, recent, total, table, flip = random.Random(SEED), collections.deque(maxlen=3), np.zeros(1), None, False
@functools.lru_cache
def stop_words(): return set(pathlib.Path("stop.txt").read_text().split())
@functools.lru_cache(100)
def words_in(name): return frozenset(open(name).read().split())
@functools.lru_cache(100)
def number_of(word): log.append(word); return len(log)
@functools.cache
def seen_in(group): return set()
class Tally:
    __slots__ = "n"
    calls = 0
tally = Tally(); tally.n = 0
def state():
    return [sorted(seen), known, ids, log, memo, stack, counts, next(numbers), list(recent), total[0], table,
            sorted(seen_in(0)), flip, tally.n, Tally.calls,
            rng.random(), own.random(), random.random(), np.random.rand()]
"""
# The body of a function from a text to a small number. Some act only on "rare" rows, which come late.
BODIES = [
    "return len(text)",
    "return sum(map(ord, text))",
    "new = text not in seen; seen.add(text); return new",
    "bisect.insort(known, text); return known.index(text)",
    "return ids.setdefault(text[:2], len(ids))",
    "return ids.setdefault(text, len(ids)) if 'rare' in text else 1",
    "return memo.get(text) or memo.setdefault(text, len(text))",
    "'rare' in text and log.append(text); return len(log) + 1",
    "counts.update(['rare'] * ('rare' in text)); return counts['rare'] + 1",
    "'rare' in text and recent.append(text); return len(recent) + 1",
    "total[0] += 'rare' in text; return int(total[0]) + 1",
    "tally.n += 'rare' in text; return tally.n + 1",
    "Tally.calls += 'rare' in text; return Tally.calls + 1",
    "global flip; flip = not flip; return flip",
    "global flip; was, flip = flip, True; return was",
    "text == 'rare0' and stack.append(1); text == 'rare1' and stack.clear(); return len(stack) + 1",
    "new = text not in seen_in(0); seen_in(0).add(text); return new",
    "return next(numbers)",
    "return number_of('rare' in text)",
    "global table; table = table or open('stop.txt').read().split(); return text not in table",
    "return text not in stop_words()",
    "return text not in words_in('stop.txt')",
    "return 'rare' not in text or text not in open('stop.txt').read().split()",
    "return 'rare' not in text or os.path.exists('flag')",
    "return len(os.listdir('folder')) if 'rare' in text else 1",
    "import os; return len(os.path.expandvars('$MARK')) if 'rare' in text else 1",
    "return len(os.getenv('MARK')) if 'rare' in text else 1",
    "return random.random() < 0.9",
    "return random.randrange(9) if 'rare' in text else 1",
    "return np.random.randint(9) if 'rare' in text else 1",
    "return int(rng.integers(9)) if 'rare' in text else 1",
    "return own.randrange(9) if 'rare' in text else 1",
    "'rare' in text and print(text); return 1",
    "'rare' in text and open('out.txt', 'a').write(text); return 1",
]
STEPS = {
    "filter": "lambda row: f{0}(row['text']) % 5",
    "map": "lambda row: {{'n{0}': int(f{0}(row['text']))}}",
    "tokenize": "lambda text: [*text.split(), str(f{0}(text))]",
}


def rows_from(chance):
    texts = [f"w{chance.randrange(30)}" for _ in range(chance.choice([5, 15, 90, 90, 90]))]
    for place in range(len(texts) * 2 // 3, len(texts)):
        texts[place] = f"rare{chance.randrange(3)}" if chance.random() < 0.3 else texts[place]
    return [{"text": text, "other": texts[place - 1]} for place, text in enumerate(texts)]


def plainly(rows, kind, function, build):
    if kind == "tokenize":
        return [row | {name: function(row[name]) for name in ("text", "other")} for row in rows]
    return [row | function(row) for row in rows] if kind == "map" else list(filter(function, rows))


def with_textfeed(rows, kind, function, build):
    import textfeed

    dataset, build = textfeed.read(rows), textfeed.Build(**build)
    if kind != "tokenize":
        return list(getattr(dataset, kind)(function, build))
    text = textfeed.Text(function)
    encoded = dataset.encode(build, text=text, other=text)
    return [row | {name: text.vocab.decode(row[name]) for name in ("text", "other")} for row in encoded]


def run(number, mode, world):
    chance = random.Random(number)
    kinds = [
        *chance.choices(["filter", "map"], k=chance.randrange(2)),
        list(STEPS)[number // len(BODIES) % 3],
    ]
    bodies = [*chance.choices(BODIES, k=len(kinds) - 1), BODIES[number % len(BODIES)]]
    source = PRELUDE + "".join(f"def f{place}(text): {body}\n" for place, body in enumerate(bodies))
    source += f"steps = [{', '.join(STEPS[kind].format(place) for place, kind in enumerate(kinds))}]\n"
    source += "stop_words(), words_in('stop.txt')" * (chance.random() < 0.3)
    module = sys.modules["script"] = types.ModuleType("script")
    module.SEED = world
    exec(source, vars(module))
    random.seed(world)
    np.random.seed(world)
    Path("out.txt").write_text("")
    build = {"workers": chance.choice([1, 2, 3]), "chunk_bytes": chance.choice([150, 9999])}
    results = []
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for rows in (rows_from(chance), rows_from(chance)):
            for kind, function in zip(kinds, module.steps, strict=True):
                step = plainly if mode == "plain" else with_textfeed
                rows = rows and step(rows, kind, function, build | {"cache": mode == "cached"})
            results.append(rows)
    return [kinds, bodies, results, module.state(), printed.getvalue(), Path("out.txt").read_text()]


def main(mode, world, tier):
    warnings.simplefilter("ignore")
    os.fsync = os.fstat  # As in conftest.py.
    Path("stop.txt").write_text(f"w3 rare{world}")
    Path("folder").mkdir(exist_ok=True)
    for path in (Path("flag"), Path("folder/more")):
        path.touch() if world else path.unlink(missing_ok=True)
    os.environ["MARK"] = "x" * (5 - world)
    numbers = [each for each in range(len(STEPS) * len(BODIES)) if (each % 7 == 0) == (tier == "quick")]
    print(json.dumps([run(number, mode, world) for number in numbers]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
