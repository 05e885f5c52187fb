from typing import Any, ClassVar

from pydantic import Field

from app.jobs.contract import Inputs
from app.jobs.kinds.train import TrainRequest
from app.ml.run import Run
from app.ml.training.problem import Problem
from app.ml.training.train import Trained
from app.ml.tuning.grid import MOST_TRIALS, Grid
from app.ml.tuning.scores import Metric
from app.ml.tuning.search import Search

_USUAL_TRIALS = 10


class SearchRequest(TrainRequest):
    """Try many settings, and store the best as a new version.

    The choice is made on validation rows, and `metrics.test` comes from rows that played no part.
    """

    kind: ClassVar[str] = "search"
    examples: ClassVar[dict[str, dict[str, Any]]] = {
        "grid": {
            "dataset": "houses",
            "model": "searched-price",
            "target": "price",
            "grid": {"algorithm.l2": [0, 0.1, 1], "prepare.polynomial_degree": [1, 2]},
        },
        "elbow": {"dataset": "houses", "model": "segments", "algorithm": {"name": "kmeans"}},
    }

    grid: Grid | None = Field(
        None,
        description='Values by setting, as in `{"algorithm.l2": [0, 1]}`, or ranges to draw from, '
        'as in `{"min": 0.01, "max": 10.0, "log": true}`. By default, the algorithm\'s own.',
    )
    trials: int | None = Field(
        None,
        ge=1,
        le=MOST_TRIALS,
        description="Try this many at random. By default all, or 30 with a range.",
    )
    metric: Metric | None = Field(
        None,
        description="What to choose by. By default `rmse`, `accuracy`, `f1` for skewed classes, "
        "or `silhouette`.",
    )

    def check(self, inputs: Inputs) -> None:
        run = Run(self.seed)
        Search.plan(self.checked_problem(inputs, run), self.grid, self.trials, self.metric, run)

    def cells_to_spread(self, problem: Problem) -> float:
        """Trials can be shared out whatever the algorithm."""
        return problem.cells * (self.trials or _USUAL_TRIALS)

    def train(self, problem: Problem, run: Run) -> Trained:
        return Search.plan(problem, self.grid, self.trials, self.metric, run).run(run)
