"""Agglomerative clustering: merge the two nearest clusters until one is left, then cut the tree."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import scipy
from pydantic import ConfigDict, Field, model_validator

from app.arrays import Design, Integers, Matrix, Vector, dense
from app.errors import InvalidInput
from app.ml.clustering.distances import squared_lengths
from app.ml.clustering.merging import Linkage, matrix_rows, merges
from app.ml.clustering.model import DEFAULT_CLUSTERS, Clustering, Nearest, check_cluster_count
from app.ml.data import Data
from app.ml.estimator import Needs, Params, Prediction, Shape
from app.ml.legend import Legend
from app.ml.run import Run

_MOST_ROWS = 200_000
_MOST_MERGES_SHOWN = 200
_COPIES_OF_ROWS = 4
_BYTES_PER_ROW = 500


class HierarchicalParams(Params):
    """Builds a tree by merging the two nearest clusters again and again, and cuts it into clusters.

    It needs no random start and shows structure at every scale, but its time grows with the
    square of the rows, so it takes at most 200,000. `complete` and `average` also need 8 bytes
    for each pair of rows, which `ward` and `single` do not. A new row joins the cluster of its
    nearest training row, so the model keeps those rows.

    The summary lists the last 200 `merges` and the history lists all. In them, nodes below the
    number of rows are rows, counted from 0, and each merge makes the next node.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "hierarchical", "k": 3, "linkage": "ward"}]}
    )
    tasks = ("clustering",)
    search_grid: ClassVar[dict[str, list[Any]]] = {"k": list(range(2, 11))}

    name: Literal["hierarchical"] = "hierarchical"
    linkage: Linkage = Field(
        "ward",
        description="The distance between two clusters: that of their nearest rows (`single`), "
        "their farthest (`complete`), the mean over all pairs (`average`), or the root of twice "
        "what merging adds to the sum of squares (`ward`).",
    )
    k: int | None = Field(
        None,
        ge=1,
        description=f"How many clusters to cut the tree into: {DEFAULT_CLUSTERS} if there is no "
        "`distance` either.",
    )
    distance: float | None = Field(
        None,
        ge=0,
        description="Instead, make every merge up to this distance, on the scaled features.",
    )

    @model_validator(mode="after")
    def _one_cut(self) -> Self:
        if self.k is not None and self.distance is not None:
            raise ValueError("give either k or distance, not both")
        return self

    def needs(self) -> Needs:
        return Needs(sparse=False)

    def check(self, shape: Shape) -> None:
        check_cluster_count(self.k, shape)
        if shape.rows > _MOST_ROWS:
            raise InvalidInput(
                f"hierarchical compares every pair of rows, which is too slow for {shape.rows:,}. "
                f"Use kmeans, or at most {_MOST_ROWS:,} rows."
            )

    def working_bytes(self, shape: Shape) -> float:
        cells = matrix_rows(shape.rows, shape.width, self.linkage) ** 2
        return 8.0 * (cells + _COPIES_OF_ROWS * shape.rows * shape.width) + (
            _BYTES_PER_ROW * shape.rows
        )


@dataclass(frozen=True, eq=False)
class Hierarchical(Clustering[HierarchicalParams]):
    predicts_slowly = True

    rows: Matrix
    clusters: Integers  # of each row
    tree: Integers  # for each merge: its two nodes, and how many rows they hold
    heights: Vector

    @classmethod
    def fit(cls, data: Data, params: HierarchicalParams, run: Run) -> Self:
        block = data.collect()
        X, weights = dense(block.X), block.weights
        pairs, heights = merges(X, weights, params.linkage, run)
        clusters = _components(pairs[: _merges_to_make(heights, params, run)], len(X))
        sizes = np.bincount(clusters, weights).astype(np.float64)
        shares = weights / sizes[clusters]
        centroids = scipy.sparse.csr_array((shares, (clusters, np.arange(len(X))))) @ X
        distortion = np.average(squared_lengths(X - centroids[clusters]), weights=weights)
        model = cls(centroids, sizes, float(distortion), X, clusters, _tree(pairs), heights)
        run.history["merges"] = model._merges_from(0)
        return model

    def predict(self, X: Design) -> Prediction:
        return Prediction(self.clusters[self._nearest.to(X)])

    def summary(self, legend: Legend) -> dict[str, Any]:
        first = max(0, len(self.tree) - _MOST_MERGES_SHOWN)
        return super().summary(legend) | {"merges": self._merges_from(first)}

    def _merges_from(self, first: int) -> list[dict[str, Any]]:
        shown = zip(self.tree[first:].tolist(), self.heights[first:].tolist(), strict=True)
        return [
            {"node": node, "left": left, "right": right, "distance": height, "size": size}
            for node, ((left, right, size), height) in enumerate(shown, len(self.rows) + first)
        ]

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.rows)


def _merges_to_make(heights: Vector, params: HierarchicalParams, run: Run) -> int:
    if params.distance is not None:
        return int(np.searchsorted(heights, params.distance, side="right"))
    wanted, distinct = params.k or DEFAULT_CLUSTERS, int(np.count_nonzero(heights)) + 1
    if distinct < wanted:
        run.note(
            f"Only {distinct} of {wanted} clusters were kept: there are no more distinct rows."
        )
    return len(heights) + 1 - min(wanted, distinct)


def _components(pairs: Integers, count: int) -> Integers:
    """Each row's cluster once these pairs are joined, numbered in order of first appearance."""
    graph = scipy.sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1], np.int64)


def _tree(pairs: Integers) -> Integers:
    """Name the nodes that each pair of rows stands for, by union-find."""
    count = len(pairs) + 1
    parents, sizes, tree = list(range(2 * count - 1)), [1] * count, []

    def root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for node, (one, other) in enumerate(pairs.tolist(), count):
        left, right = sorted((root(one), root(other)))
        parents[left] = parents[right] = node
        sizes.append(sizes[left] + sizes[right])
        tree.append((left, right, sizes[node]))
    return np.array(tree, np.int64).reshape(-1, 3)
