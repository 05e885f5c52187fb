"""Every algorithm. The API, the docs and the conformance tests all find them here."""

import pkgutil
import sys
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, get_args

from pydantic import Field

from app.ml import algorithms
from app.ml.estimator import Estimator, Params
from app.ml.tuning.auto_params import AutoParams


@dataclass(frozen=True)
class Algorithm:
    params: type[Params]
    estimator: type[Estimator[Any]]

    @property
    def name(self) -> str:
        return str(get_args(self.params.model_fields["name"].annotation)[0])


def _discover() -> list[Algorithm]:
    found = []
    for entry in pkgutil.iter_modules(algorithms.__path__):
        try:
            module = import_module(f"{algorithms.__name__}.{entry.name}")
            own = [
                each
                for each in vars(module).values()
                if isinstance(each, type) and each.__module__ == module.__name__
            ]
            params = [each for each in own if issubclass(each, Params)][-1]
            found.append(Algorithm(params, [e for e in own if issubclass(e, Estimator)][-1]))
        except Exception as error:
            print(f"algorithm {entry.name} does not load: {error!r}", file=sys.stderr)
    return found


ALGORITHMS = {algorithm.name: algorithm for algorithm in _discover()}
# All that a request may name: `auto` has settings, but its model is another algorithm's.
SETTINGS = {name: algorithm.params for name, algorithm in ALGORITHMS.items()} | {"auto": AutoParams}

if TYPE_CHECKING:
    AnyParams = Params
else:
    AnyParams = Annotated[
        reduce(or_, SETTINGS.values()),
        Field(discriminator="name"),
    ]
