"""How one version differs from another, as its callers would notice."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from app.errors import quoted


class Change(NamedTuple):
    text: str
    breaks_callers: bool


def changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Change]:
    for field in ("task", "target"):
        if old[field] != new[field]:
            now, before = (quoted([each[field]]) if each[field] else "none" for each in (new, old))
            yield Change(f"the {field} is {now} instead of {before}", True)
    if old["classes"] and new["classes"] and old["classes"] != new["classes"]:
        now, before = quoted(new["classes"]), quoted(old["classes"])
        yield Change(f"the classes are {now} instead of {before}", True)
    old_features, new_features = set(old["features"]), set(new["features"])
    if added := [name for name in new["features"] if name not in old_features]:
        yield Change(f"rows also need the features {quoted(added)}", True)
    if removed := [name for name in old["features"] if name not in new_features]:
        yield Change(
            f"the features {quoted(removed)} are no longer used, and must leave rows sent as lists",
            False,
        )
    # A live version's columns have no fixed type.
    old_types, new_types = old.get("feature_types", {}), new.get("feature_types", {})
    for name in old_types.keys() & new_types.keys():
        if old_types[name] != new_types[name]:
            yield Change(f'"{name}" is a {new_types[name]} instead of a {old_types[name]}', True)
    if old_features == new_features and old["features"] != new["features"]:
        yield Change("the features are in another order, which rows sent as lists follow", True)
