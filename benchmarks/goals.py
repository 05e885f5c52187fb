"""What a case must show, judged on the figures of one run."""

from collections.abc import Callable
from typing import NamedTuple

OURS = "fitserve"
LIMIT = "XᵀX alone"
# By quality: +1 where more is better, and the share within which two values count as equal.
_SCALES = {
    "accuracy": (1, 0.005),
    "AUC": (1, 0.005),
    "R²": (1, 0.01),
    "precision@10": (1, 0.03),
    "variance kept": (1, 0.001),
    "worst correlation": (1, 0.001),
    "cost": (-1, 0.0002),
    "log loss": (-1, 0.001),
    "RMSE": (-1, 0.003),
    "distortion": (-1, 0.01),
}


class Figures(NamedTuple):
    seconds: float
    quality: float | None
    growth: float  # megabytes that a run adds to a process already holding its input
    peak: float  # megabytes in all


class Verdict(NamedTuple):
    text: str
    met: bool


# Gets the figures by contender, and the name of their quality.
Goal = Callable[[dict[str, Figures], str], Verdict]


def is_ours(who: str) -> bool:
    """As opposed to a peer."""
    return who.startswith(OURS) or who == LIMIT


def _worse(one: Figures, other: Figures, quality: str) -> bool:
    if quality not in _SCALES or one.quality is None or other.quality is None:
        return False
    sign, share = _SCALES[quality]
    return not sign * (other.quality - one.quality) <= share * abs(other.quality)


def faster(times: float, peer: str = "", who: str = OURS) -> Goal:
    """Than the fastest peer whose quality is no worse than ours, or else than the best peers."""

    def judge(found: dict[str, Figures], quality: str) -> Verdict:
        ours = found[who]
        peers = [name for name in found if not is_ours(name) and name.startswith(peer)]
        if not peers:
            return Verdict(f"{times:g}x: no peer ran", False)
        equals = [name for name in peers if not _worse(found[name], ours, quality)]
        leaders = [
            name
            for name in peers
            if not any(_worse(found[name], found[other], quality) for other in peers)
        ]
        best = min(equals or leaders or peers, key=lambda name: found[name].seconds)
        ratio, behind = found[best].seconds / ours.seconds, _worse(ours, found[best], quality)
        remark = " at worse quality" if behind else "" if equals else " at better quality"
        text = f"{times:g}x {best}: {ratio:.2f}x{remark}"
        return Verdict(text if who == OURS else f"({who}) {text}", ratio >= times and not behind)

    return judge


def within(times: float, of: str, plus: float = 0, figure: str = "seconds") -> Goal:
    def judge(found: dict[str, Figures], quality: str) -> Verdict:
        ours, other = getattr(found[OURS], figure), getattr(found[of], figure)
        what = "time" if figure == "seconds" else f"memory {figure}"
        allowance = f" + {plus:g} {'s' if figure == 'seconds' else 'MB'}" if plus else ""
        ratio = f"{ours / other:.2f}x" if other else f"{ours:.3g} against 0"
        text = f"{what} within {times:g}x{allowance} of {of}: {ratio}"
        return Verdict(text, ours <= times * other + plus)

    return judge


def at_most(limit: float, figure: str, label: str) -> Goal:
    def judge(found: dict[str, Figures], quality: str) -> Verdict:
        value = getattr(found[OURS], figure)
        return Verdict(f"{label} at most {limit:g}: {value:.3g}", value <= limit)

    return judge


def near_limit(found: dict[str, Figures], quality: str) -> Verdict:
    """For a fit that needs XᵀX, where twice a peer's speed may be beyond the machine."""
    ahead, near = faster(2)(found, quality), within(1.3, LIMIT)(found, quality)
    good = as_good(found, quality).met
    return Verdict(f"{ahead.text}, or {near.text}", ahead.met or (near.met and good))


def as_good(found: dict[str, Figures], quality: str) -> Verdict:
    ahead = [who for who in found if _worse(found[OURS], found[who], quality)]
    return Verdict(f"{quality} as good as any peer's", not ahead)
