"""Support vector machines. Ours always includes calibration; peers run with and without it."""

from functools import partial

import numpy as np

from app.ml.algorithms.svm import Svm, SvmParams
from benchmarks.harness import OURS, Case, Contender
from benchmarks.labelled import accuracy, digits, documents, fit, heart, sms, spam, synthetic


def peer(make, calibrated, split):
    from sklearn.calibration import CalibratedClassifierCV

    model = CalibratedClassifierCV(make(), cv=3, ensemble=False) if calibrated else make()
    return model.fit(split.X, split.y)


def svc(**settings):
    from sklearn.svm import SVC

    return SVC(cache_size=1000, **settings)


def linear_svc(**settings):
    from sklearn.svm import LinearSVC

    return LinearSVC(loss="hinge", **settings)


def case(name, make_data, settings, peers, calibrated=True):
    ours = Contender(
        partial(fit, Svm, SvmParams(**settings)),
        lambda model, split: accuracy(model.predict(split.test_X).values, split),
    )
    contenders = {
        label + " calibrated" * calibrate: Contender(
            partial(peer, make, calibrate),
            lambda model, split: accuracy(model.predict(split.test_X), split),
        )
        for label, make in peers.items()
        for calibrate in {False, calibrated}
    }
    return Case(name, make_data, "accuracy", {OURS: ours} | contenders)


def gaussian(name, make_data, gamma, calibrated=True):
    settings = {"kernel": "gaussian", "sigma": float(np.sqrt(0.5 / gamma))}
    return case(name, make_data, settings, {"SVC": partial(svc, gamma=gamma)}, calibrated)


CASES = [
    gaussian("Gaussian, heart 216 x 13", heart, 0.07),
    gaussian("Gaussian, 20k x 30", partial(synthetic, 20_000, 30), 1 / 30, calibrated=False),
    gaussian("Gaussian, digits 4k x 784", digits, 0.02, calibrated=False),
    case("linear, heart 216 x 13", heart, {}, {"SVC": partial(svc, kernel="linear")}),
    case(
        "linear, 100k x 50", partial(synthetic, 100_000, 50), {}, {"LinearSVC": linear_svc}, False
    ),
    case("linear, spam 4k x 1899", spam, {"c": 0.1}, {"LinearSVC": partial(linear_svc, C=0.1)}),
    case("linear, SMS tf-idf", sms, {}, {"LinearSVC": linear_svc}),
    case("linear, sparse 100k x 50k", partial(documents, 100_000), {}, {"LinearSVC": linear_svc}),
]
