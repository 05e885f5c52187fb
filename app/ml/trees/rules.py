"""One tree in words: a rule for each leaf, and the same as nested nodes that a plot can draw."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.arrays import Integers, Mask
from app.ml.legend import Kind, Legend
from app.ml.trees.ensemble import Ensemble, from_shares

_MOST_LEAVES_SHOWN = 256
_MOST_DEPTH_SHOWN = 30
_MOST_LEVELS_SHOWN = 12


@dataclass(frozen=True)
class _Condition:
    """What the rows of a node have in common in one input."""

    above: float = -np.inf
    up_to: float = np.inf
    levels: Mask | None = None  # for a category
    missing: bool = True

    def __and__(self, other: "_Condition") -> "_Condition":
        levels = other.levels
        if levels is not None and self.levels is not None:
            levels = levels & self.levels
        above, up_to = max(self.above, other.above), min(self.up_to, other.up_to)
        return _Condition(above, up_to, levels, self.missing and other.missing)


@dataclass(frozen=True)
class Wording:
    tree: Ensemble
    rows: Integers  # by node
    had_missing: Mask  # by input; elsewhere a rule does not say where missing values go
    positive: int | None
    legend: Legend

    def describe(self) -> dict[str, Any]:
        """Level by level, so that a tree too large to read loses only its finest branches."""
        root: dict[str, Any] = {}
        queue: deque[tuple[int, int, dict[str, Any], dict[int, _Condition]]]
        queue = deque([(0, 0, root, {})])
        rules: list[tuple[int, str]] = []
        while queue:
            index, depth, shown, path = queue.popleft()
            shown |= {"rows": int(self.rows[index]), **self._answer(index)}
            left, tested = (int(self.tree.nodes[index][field]) for field in ("left", "input"))
            room = len(rules) + len(queue) + 2 <= _MOST_LEAVES_SHOWN and depth < _MOST_DEPTH_SHOWN
            if not (left and room):
                shown |= {"truncated": True} if left else {}
                rules.append((shown["rows"], self._rule(path, shown)))
                continue
            sides = self._sides(index)
            shown["feature"] = self._name(tested)
            shown["condition"] = self._words(tested, sides[0])
            if sides[0].levels is None and np.isfinite(sides[0].up_to):
                shown["threshold"] = sides[0].up_to
            for child, (key, side) in enumerate(zip(("yes", "no"), sides, strict=True), start=left):
                narrowed = path | {tested: path.get(tested, _Condition()) & side}
                queue.append((child, depth + 1, shown.setdefault(key, {}), narrowed))
        return {"rules": [rule for _, rule in sorted(rules, key=lambda r: -r[0])], "tree": root}

    def _answer(self, index: int) -> dict[str, Any]:
        answer = from_shares(self.tree.values[index : index + 1] + self.tree.base, self.positive)
        if answer.probabilities is None:
            return {"prediction": float(answer.values[0])}
        label = self.legend.target.classes[answer.values[0]]
        return {"prediction": label, "probability": float(answer.probabilities.max())}

    def _rule(self, path: dict[int, _Condition], shown: dict[str, Any]) -> str:
        tests = [self._words(tested, condition) for tested, condition in path.items()]
        tests = [f"({test})" if test.endswith(" or missing") else test for test in tests]
        answer, support = shown["prediction"], f"{shown['rows']:,} row{'s' * (shown['rows'] != 1)}"
        if "probability" in shown:
            support = f"{shown['probability']:.0%} of {support}"
        else:
            answer = f"{answer:.6g}"
        opening = f"if {' and '.join(tests)} then" if tests else "always"
        more = ", split further" if "truncated" in shown else ""
        return f"{opening} {self.legend.target.name or 'target'} = {answer} ({support}{more})"

    def _name(self, tested: int) -> str:
        return self.legend.features.names[int(self.tree.inputs.columns[tested])]

    def _sides(self, index: int) -> tuple[_Condition, _Condition]:
        node, features = self.tree.nodes[index], self.legend.features
        tested, missing = int(node["input"]), bool(node["missing_left"])
        column = int(self.tree.inputs.columns[tested])
        if (ranking := self.tree.inputs.rankings.get(tested)) is not None:
            goes_left = ranking <= node["threshold"]
            levels, missing = goes_left[:-1], bool(goes_left[-1])
        elif node["members"]:
            levels = (node["members"] >> np.arange(len(features.levels[column]))) & 1 == 1
        else:
            threshold = float(node["threshold"] * features.scale[column] + features.offset[column])
            left = _Condition(up_to=threshold, missing=missing)
            return left, _Condition(above=threshold, missing=not missing)
        left = _Condition(levels=levels, missing=missing)
        return left, replace(left, levels=~levels, missing=not missing)

    def _words(self, tested: int, condition: _Condition) -> str:
        column, name = int(self.tree.inputs.columns[tested]), self._name(tested)
        above, up_to, levels = condition.above, condition.up_to, condition.levels
        kind = self.legend.features.kinds[column]
        if above >= up_to or (levels is not None and not levels.any()):
            return f"{name} is missing"
        if levels is not None:
            words = f"{name} is {_listed(self.legend.features.levels[column], levels)}"
        elif above == -np.inf and up_to == np.inf:
            return f"{name} is not missing"
        elif kind == Kind.INDICATOR:
            words = f"{name} is {'false' if above == -np.inf else 'true'}"
        elif kind == Kind.WORD and (above, up_to) in ((-np.inf, 0.5), (0.5, np.inf)):
            words = f"{name} is {'absent' if above == -np.inf else 'present'}"
        elif up_to == np.inf:
            words = f"{name} > {above:.12g}"
        else:
            words = f"{above:.12g} < " * (above > -np.inf) + f"{name} <= {up_to:.12g}"
        return words + " or missing" * bool(condition.missing and self.had_missing[tested])


def _listed(labels: list[Any], chosen: Mask) -> str:
    """The chosen levels, or the others where those are far fewer."""
    negated = chosen.sum() > max(2 * (~chosen).sum(), 2)
    places = np.flatnonzero(~chosen if negated else chosen)
    names = [str(labels[place]) for place in places[:_MOST_LEVELS_SHOWN]]
    if len(places) > len(names):
        names.append(f"{len(places) - len(names):,} more")
    if len(names) < 2:
        return "not " * int(negated) + (names[0] if names else "missing")
    return f"{'none' if negated else 'one'} of {{{', '.join(names)}}}"
