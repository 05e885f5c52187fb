"""Which algorithms learn online, and by which learner."""

from app.errors import InvalidInput, quoted
from app.ml.estimator import Params
from app.ml.online import linear, recommenders
from app.ml.online.anomalies import AnomalyLearner
from app.ml.online.bayes import BayesLearner
from app.ml.online.clusters import KMeansLearner
from app.ml.online.learner import Learner
from app.ml.online.network import NetworkLearner

LEARNERS: dict[str, type[Learner]] = {
    "linear_regression": linear.LinearLearner,
    "logistic_regression": linear.LogisticLearner,
    "svm": linear.SvmLearner,
    "perceptron": linear.PerceptronLearner,
    "winnow": linear.WinnowLearner,
    "naive_bayes": BayesLearner,
    "neural_network": NetworkLearner,
    "kmeans": KMeansLearner,
    "gaussian_anomaly": AnomalyLearner,
    "collaborative_filtering": recommenders.RecommenderLearner,
    "content_based": recommenders.ContentLearner,
}


def learner_for(params: Params) -> type[Learner]:
    if params.name not in LEARNERS:
        raise InvalidInput(
            f"{params.name} does not learn online. Train it again on a dataset, or use one of "
            f"{quoted(LEARNERS, len(LEARNERS))}."
        )
    if obstacle := LEARNERS[params.name].obstacle(params):
        raise InvalidInput(obstacle)
    return LEARNERS[params.name]
