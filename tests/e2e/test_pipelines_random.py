"""Random nests of control flow give, through KFP's compiler and the server, what Python gives."""

import json
import random

import pytest
from kfp import dsl

from pipeline_rig import echo_list, echo_str, report, spec_of, start

ITEMS = [{"tag": "a", "parts": ["x", "y"]}, {"tag": "b", "parts": []}]
WORDS = ["a", "b"]

pytestmark = pytest.mark.usefixtures("runs")


def draw(chance, depth):
    """A block of statements. Each has numbers with which to pick among the values in sight."""
    kinds = ["echo", "format"] + ["words", "items", "made", "parts", "if", "call"] * (depth > 0)
    return [
        (chance.choice(kinds), chance.randrange(99), chance.randrange(99), draw(chance, depth - 1))
        for _ in range(chance.randint(1, 2) if depth >= 0 else 0)
    ]


def expect(block, words, lists):
    """What each echo_str gives."""
    for kind, i, j, inner in block:
        one, other = words[-1 - i % len(words)], words[j % len(words)]
        if kind in ("echo", "format"):
            words = [*words, one if kind == "echo" else f"{one}-{other}"]
            yield words[-1]
        elif kind == "if":
            yield from expect(inner, words, lists) if one == "a" else ["else"]
        elif kind == "call":
            yield from expect(inner, [one], [ITEMS, WORDS])
        elif kind in ("words", "parts"):
            for word in WORDS if kind == "words" else lists[-1]:
                yield from expect(inner, [*words, word], lists)
        else:
            for item in ITEMS:
                yield from expect(inner, [*words, item["tag"]], [*lists, item["parts"]])


def build(block, words, lists, called):
    for kind, i, j, inner in block:
        one, other = words[-1 - i % len(words)], words[j % len(words)]
        if kind in ("echo", "format"):
            words = [*words, echo_str(value=one if kind == "echo" else f"{one}-{other}").output]
        elif kind == "if":
            with dsl.If(one == "a"):
                build(inner, words, lists, called)
            with dsl.Else():
                echo_str(value="else")
        elif kind == "call":
            called[id(inner)](word=one)
        elif kind in ("words", "parts"):
            with dsl.ParallelFor(WORDS if kind == "words" else lists[-1]) as word:
                build(inner, [*words, word], lists, called)
        else:
            items = ITEMS if kind == "items" else echo_list(value=lists[0]).output
            with dsl.ParallelFor(items) as item:
                build(inner, [*words, item.tag], [*lists, item.parts], called)


def calls_in(block):
    for kind, _, j, inner in block:
        if kind == "call":
            yield inner, j
        elif kind not in ("echo", "format"):
            yield from calls_in(inner)


def pipeline_of(block, is_guarded):
    """KFP defines no pipeline while it defines another, so those that this one calls come first."""
    called = {id(inner): pipeline_of(inner, j % 2) for inner, j in calls_in(block)}

    @dsl.pipeline
    def nest(word: str, items: list = ITEMS, letters: list = WORDS):
        if is_guarded:
            with dsl.ExitHandler(report()):
                build(block, [word], [items, letters], called)
        else:
            build(block, [word], [items, letters], called)

    return nest


def loses_a_list(spec):
    """KFP forgets to pass a list into a group if only strings, or nothing, use the loop's item. The
    server refuses such a spec."""
    lost = "pipelinechannel--letters"
    return any(
        lost not in component.get("inputDefinitions", {}).get("parameters", {})
        and f'"componentInputParameter": "{lost}"' in json.dumps(component)
        for component in spec["components"].values()
    )


def check_seeds(site, seeds):
    compiled = 0
    for seed in seeds:
        block = draw(random.Random(seed), depth=3)
        try:
            spec = spec_of(pipeline_of(block, is_guarded=seed % 2))
        except (AssertionError, ValueError):  # KFP cannot compile every nest
            continue
        if loses_a_list(spec):
            continue
        compiled += 1
        tasks = start(site, spec, word="a").wait().tasks().values()
        echoed = [t["outputs"]["parameters"]["out"] for t in tasks if "echo-str" in t["name"]]
        assert sorted(echoed) == sorted(expect(block, ["a"], [ITEMS, WORDS])), f"seed {seed}"
    assert compiled >= len(seeds) / 2


def test_a_few_nests(site):
    check_seeds(site, [*range(5), 99, 104, 121])  # in the last three, KFP drops an item on its way


@pytest.mark.soak
def test_many_nests(site):
    check_seeds(site, range(10, 200))
