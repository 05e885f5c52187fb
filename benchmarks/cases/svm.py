"""Support vector machines. Ours always calibrates its probabilities; the peers do not."""

from functools import partial

from benchmarks.harness import OURS, Case
from benchmarks.labelled import clouds, digits, documents, heart, sms, spam
from benchmarks.supervised import INTELEX, in_float32, ours, peer

SVC = partial(peer, "sklearn.svm.SVC", labels=True, cache_size=1000)


def gaussian(name, make_data, gamma, small=False):
    """Plain scikit-learn is far slower than intelex, and left out, unless the data is `small`."""
    contenders = {
        OURS: ours("svm", labels=True, kernel="gaussian", sigma=(0.5 / gamma) ** 0.5),
        INTELEX: peer(
            "sklearnex.svm.SVC", labels=True, start=in_float32, cache_size=1000, gamma=gamma
        ),
    }
    contenders |= {"scikit-learn": SVC(gamma=gamma)} if small else {}
    return Case(f"Gaussian, {name}", make_data, "accuracy", contenders)


def linear(name, make_data, c=1, **others):
    contenders = {
        OURS: ours("svm", labels=True, c=c),
        "LinearSVC": peer("sklearn.svm.LinearSVC", labels=True, loss="hinge", C=c),
    }
    return Case(f"linear, {name}", make_data, "accuracy", contenders | others)


CASES = [
    gaussian("heart 216 x 13", heart, 0.07, small=True),
    gaussian("20k x 30", partial(clouds, 20_000, 30), 1 / 30),
    gaussian("digits 4k x 784", digits, 0.02),
    linear("heart 216 x 13", heart, SVC=SVC(kernel="linear")),
    linear("100k x 50", partial(clouds, 100_000, 50)),
    linear("spam 4k x 1899", spam, c=0.1),
    linear("SMS tf-idf", sms),
    linear("sparse 100k x 50k", partial(documents, 100_000)),
]
