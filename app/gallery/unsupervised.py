"""Plots of clusterings and projections."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from app.arrays import Array, Integers, dense
from app.gallery.dimensions import classes_of, named, pair
from app.gallery.plot import Plot
from app.gallery.stored import StoredModel
from app.ml.clustering.model import Nearest
from app.ml.legend import Kind
from app.plots.axis import Axis, bulk, padded
from app.plots.chart import Chart
from app.plots.lines import curve, threshold
from app.plots.points import centroids, points
from app.plots.style import short
from app.plots.trees import Node, dendrogram

_MOST_FRAMES = 12
_MOST_TWIGS = 40


def plots(model: StoredModel) -> Iterator[Plot]:
    task, summary = model.document["task"], model.summary
    if task == "clustering" and model.source:
        frames = partial(_cluster_frames, model) if model.history.get("centroids") else None
        draw = partial(_clusters, model)
        yield Plot("clusters", "The clusters and their centroids.", draw, ("x", "y"), frames)
    if summary.get("merges"):
        yield Plot("dendrogram", "The last merges.", partial(_dendrogram, model))
    if task == "projection":
        yield Plot("variance", "The variance that components keep.", partial(_variance, model))
        if model.source and summary["component_count"] > 1:
            draw = partial(_projection, model)
            yield Plot("projection", "The rows on the first two components.", draw, ("color",))


class _ClusterView:
    """Two prepared features in their own units. With only one, cluster numbers go up."""

    def __init__(self, model: StoredModel, x: str | None, y: str | None) -> None:
        self.model, self.features = model, model.fitted.plan.features
        self.X = model.fitted.plan.apply(model.sample.table)
        self.last = self.features.in_own_units(model.fitted.estimator.centroids)
        start = model.document["algorithm"].get("initial_centroids")
        path = [start] * bool(start) + model.history.get("centroids", [])
        self.path = np.array(path or [self.last], float)
        known = {name: index for index, name in enumerate(self.features.names)}
        if len(known) > 1:
            self.shown = list(pair(known, x, y, self._most_telling))
        else:
            self.shown = [0 if x is None else named("x", x, known)]
        own_units = self.features.scale[self.shown], self.features.offset[self.shown]
        self.places = dense(self.X[:, self.shown]) * own_units[0] + own_units[1]

    def chart(self, title: str, clusters: Integers, path: Array) -> Chart:
        count, places, path = path.shape[1], self.places, path[..., self.shown]
        axes = [self._axis(side, index) for side, index in enumerate(self.shown)]
        if len(axes) == 1:
            axes.append(Axis.of_levels("Cluster", range(count)))
            places = np.column_stack([places, clusters])
            path = np.dstack([path, np.tile(np.arange(count), (len(path), 1))])
        chart = self.model.sample.chart(title).panel(axes[0], axes[1])
        if (width := len(self.features.names)) > 2:
            chart.note(f"Clusters may overlap here, as these are 2 of {width:,} features.")
        centroids(chart, path)
        points(chart, places[:, 0], places[:, 1], clusters, [f"Cluster {n}" for n in range(count)])
        return chart

    def _axis(self, side: int, index: int) -> Axis:
        name = self.features.names[index]
        if self.features.kinds[index] == Kind.INDICATOR:
            return Axis.of_levels(name, ["no", "yes"])
        reach = np.append(self.path[..., index], bulk(self.places[:, side]))
        return Axis(name, limits=padded((reach.min(), reach.max())))

    def _most_telling(self) -> list[int]:
        """Amounts before flags, and then those on which the centroids differ most."""
        estimator = self.model.fitted.estimator
        middle = np.average(estimator.centroids, 0, estimator.sizes)
        spread = estimator.sizes @ np.square(estimator.centroids - middle)
        order: list[int] = np.lexsort((-spread, self.features.kinds == Kind.INDICATOR)).tolist()
        return order


def _clusters(model: StoredModel, x: str | None = None, y: str | None = None) -> Chart:
    view = _ClusterView(model, x, y)
    # A cluster that ended empty is in the history but not in the model, which renumbers the rest.
    whole = view.path.shape[1] == len(view.last)
    path = (
        np.concatenate([view.path, [view.last]])
        if whole and len(view.path) > 1
        else view.last[None]
    )
    clusters = model.fitted.predict(model.sample.table).values
    return view.chart(
        f"Clusters by {model.version.algorithm} (k = {len(view.last):,})", clusters, path
    )


def _cluster_frames(
    model: StoredModel, x: str | None = None, y: str | None = None
) -> Iterator[Chart]:
    """Centroids move most at first, so later frames skip more steps."""
    view = _ClusterView(model, x, y)
    count = len(view.path)
    ends = (
        np.geomspace(1, count, _MOST_FRAMES).round()
        if count > _MOST_FRAMES
        else range(1, count + 1)
    )
    for end in sorted(set(map(int, ends))):
        clusters = Nearest(view.features.as_prepared(view.path[end - 1])).to(view.X)
        # The start comes twice so that the first frame has a path, and so the same key and layout.
        so_far = view.path[[0, *range(end)]]
        yield view.chart(f"k-means: position {end} of {count}", clusters, so_far)


def _dendrogram(model: StoredModel) -> Chart:
    estimator = model.fitted.estimator
    tree, heights, rows = estimator.tree, estimator.heights, len(estimator.clusters)
    first_shown, made = max(len(tree) - _MOST_TWIGS + 1, 0), rows - len(estimator.sizes)

    def node(number: int) -> Node:
        merge, row = number - rows, number
        while row >= rows:
            row = tree[row - rows, 0]
        cluster = int(estimator.clusters[row]) if merge < made else None
        if merge >= first_shown:
            children = [node(child) for child in tree[merge, :2]]
            return Node(group=cluster, height=heights[merge], children=children)
        return Node([f"row {number + 1}" if merge < 0 else f"{tree[merge, 2]:,} rows"], cluster)

    distance = f"Distance at merging ({model.document['algorithm']['linkage']}, prepared features)"
    chart = dendrogram(f"Dendrogram of {rows:,} rows", distance, node(rows + len(tree) - 1))
    if 0 < made < len(tree):
        threshold(chart, heights[made - 1 : made + 1].mean(), f"Cut into {len(estimator.sizes):,}")
    return chart.note(f"The last {_MOST_TWIGS - 1} merges.") if first_shown else chart


def _variance(model: StoredModel) -> Chart:
    shares = np.array(model.summary["explained_variance_ratio"], float)
    numbers, count = np.arange(1, len(shares) + 1), len(shares)
    keep = "component keeps" if count == 1 else "components keep"
    chart = Chart(f"{count:,} {keep} {shares.sum():.1%} of the variance")
    chart.panel(Axis("Components", "whole"), Axis("Variance kept", "share", limits=(0, 1.03)))
    curve(chart, numbers, shares.cumsum(), "Up to this component")
    curve(chart, numbers, shares, "This component alone", 1)
    return chart


def _projection(model: StoredModel, color: str | None = None) -> Chart:
    assert model.source
    sample, summary = model.sample, model.summary
    x, y = model.fitted.predict(sample.table).values[:, :2].T
    chart = sample.chart(f"The first two components of {model.version.algorithm}")
    across, up = (
        Axis(f"Component {number} ({share:.1%} of the variance)", limits=padded(bulk(values)))
        for number, share, values in zip(
            (1, 2), summary["explained_variance_ratio"], (x, y), strict=False
        )
    )
    chart.panel(across, up)
    for number, names in enumerate(summary["telling_features"][:2], 1):
        chart.note(f"Component {number} is led by {', '.join(short(n, 24) for n in names[:3])}.")
    if classes := classes_of(model.source.table, color, model.document["unused_columns"]):
        chart.key_title = classes.column
        points(chart, x, y, classes.codes[sample.rows], classes.names)
    else:
        points(chart, x, y)
    return chart
