"""Tunes each problem through the server's Vizier API, and with Optuna's GP and TPE samplers."""

import functools
import os
import statistics
import sys
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

os.environ["OMP_NUM_THREADS"] = "1"  # as ours has; the GP sampler is no quicker with more

import numpy as np
import optuna

from common import Report, arguments, interleave
from jobs import PARENT, Server, serving
from tuning_problems import PROBLEMS, Number, Point, Problem

TRIALS = 50
LARGE_STUDY = 1000


class Sampler(Protocol):
    def ask(self) -> Point: ...
    def tell(self, loss: float) -> None: ...


def parameter_spec(name: str, kind: Number | tuple[str, ...]) -> dict[str, object]:
    if isinstance(kind, tuple):
        return {"parameterId": name, "categoricalValueSpec": {"values": kind}}
    return {
        "parameterId": name,
        "integerValueSpec" if kind.whole else "doubleValueSpec": {
            "minValue": kind.low,
            "maxValue": kind.high,
        },
        "scaleType": "UNIT_LOG_SCALE" if kind.log else "UNIT_LINEAR_SCALE",
    }


class Ours:
    """Each study has a seed of its own. Like Optuna, it is not told which problem is noisy."""

    def __init__(self, server: Server, problem: Problem) -> None:
        spec = {
            "metrics": [{"metricId": "loss", "goal": "MINIMIZE"}],
            "parameters": [parameter_spec(*item) for item in problem.space.items()],
        }
        body = {"displayName": f"s{uuid.uuid4().hex}", "studySpec": spec}
        self.server, self.space = server, problem.space
        self.study, self.trial = server.ask(f"{PARENT}/studies", body)["name"], ""

    def ask(self) -> Point:
        wish = {"suggestionCount": 1, "clientId": "bench"}
        [trial] = self.server.finish(f"/v1/{self.study}/trials:suggest", wish)["trials"]
        self.trial = trial["name"]
        return {each["parameterId"]: self.typed(each) for each in trial["parameters"]}

    def typed(self, parameter: Any) -> object:
        kind, value = self.space[parameter["parameterId"]], parameter["value"]
        return int(value) if isinstance(kind, Number) and kind.whole else value

    def tell(self, loss: float) -> None:
        measurement = {"metrics": [{"metricId": "loss", "value": loss}]}
        self.server.ask(f"/v1/{self.trial}:complete", {"finalMeasurement": measurement})


def distribution(kind: Number | tuple[str, ...]) -> Any:
    if isinstance(kind, tuple):
        return optuna.distributions.CategoricalDistribution(kind)
    if kind.whole:
        return optuna.distributions.IntDistribution(int(kind.low), int(kind.high), log=kind.log)
    return optuna.distributions.FloatDistribution(kind.low, kind.high, log=kind.log)


class Optuna:
    def __init__(self, sampler: Any, problem: Problem) -> None:
        self.study = optuna.create_study(sampler=sampler)
        self.space = {name: distribution(kind) for name, kind in problem.space.items()}

    def ask(self) -> Point:
        self.trial = self.study.ask(self.space)
        return dict(self.trial.params)

    def tell(self, loss: float) -> None:
        self.study.tell(self.trial, loss)


class Run(NamedTuple):
    loss: float  # the true one, of the trial that looked best
    ms: list[float]  # for each suggestion


def run(sampler: Sampler, problem: Problem, seed: int, trials: int = TRIALS) -> Run:
    rng, losses, ms = np.random.default_rng(seed), [], []
    for _ in range(trials):
        began = time.perf_counter()
        point = sampler.ask()
        ms.append((time.perf_counter() - began) * 1000)
        loss = problem.loss(point)
        losses.append((loss + problem.noise * rng.standard_normal(), loss))
        sampler.tell(losses[-1][0])
    return Run(min(losses)[1], ms)


def race(server: Server, problem: Problem, seeds: int) -> dict[str, list[Run]]:
    makers: dict[str, Callable[[int], Sampler]] = {
        "ours": lambda seed: Ours(server, problem),
        "GP": lambda seed: Optuna(optuna.samplers.GPSampler(seed=seed), problem),
        "TPE": lambda seed: Optuna(optuna.samplers.TPESampler(seed=seed), problem),
    }
    unused = {name: iter(range(seeds)) for name in makers}

    def once(name: str) -> Run:
        seed = next(unused[name])
        return run(makers[name](seed), problem, seed)

    return interleave(seeds, {name: functools.partial(once, name) for name in makers})


def median_regrets(problem: Problem, runs: Mapping[str, list[Run]]) -> dict[str, float]:
    least = problem.least
    if least is None:
        least = min(each.loss for side in runs.values() for each in side)
    return {name: statistics.median(r.loss - least for r in side) for name, side in runs.items()}


def compare(report: Report, server: Server, names: list[str], seeds: int) -> None:
    matches = 0
    ms: dict[str, list[float]] = {"ours": [], "GP": []}
    for name in names:
        runs = race(server, PROBLEMS[name], seeds)
        regret = median_regrets(PROBLEMS[name], runs)
        figures = ", ".join(f"{side} {value:.2g}" for side, value in regret.items())
        report.check(f"{name}, median regret below TPE's", figures, regret["ours"] < regret["TPE"])
        matches += regret["ours"] <= regret["GP"]
        for side, times in ms.items():
            times.extend(statistics.mean(each.ms) for each in runs[side])
    report.check("no worse than GP on most", f"{matches} of {len(names)}", 2 * matches > len(names))
    report.ratio("ms for a suggestion, GP against ours", ms["GP"], ms["ours"], at_least=10)


def time_large_study(report: Report, server: Server) -> None:
    problem = PROBLEMS["hartmann-6"]
    last = run(Ours(server, problem), problem, 0, LARGE_STUDY + 20).ms[LARGE_STUDY:]
    figures = f"median {statistics.median(last):.0f} ms, longest {max(last):.0f}; target 1,000"
    report.check(f"a suggestion after {LARGE_STUDY:,} trials", figures, max(last) < 1000)


def main() -> int:
    parser = arguments(__doc__, rounds=20)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    options, report = parser.parse_args(), Report()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    warnings.simplefilter("ignore")  # the GP sampler is experimental, and some fits do not converge
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder) / "home") as server:
        compare(report, server, options.problems, options.rounds)
        time_large_study(report, server)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
