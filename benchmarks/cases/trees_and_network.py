"""Trees, forests, boosting and the network, each scored on the standard split's held-out rows."""

from functools import partial

from app.ml.threads import CORES
from benchmarks.harness import OURS, Case, Contender
from benchmarks.labelled import adult, digits, tangled, wine
from benchmarks.supervised import INTELEX, in_float32, lightgbm, ours, peer, score

UNITS, BATCH_ROWS, PASSES, STEP = 100, 200, 30, 0.003

seeded = partial(peer, start=in_float32, random_state=0)
network = partial(seeded, "sklearn.neural_network.MLP{}")


def boosting(name, make_data, quality, **settings):
    contenders = {
        OURS: ours("gradient_boosting", **settings),
        "LightGBM": lightgbm(),
        "XGBoost": seeded("xgboost.XGB{}", n_jobs=CORES, learning_rate=0.1),
    }
    return Case(f"boosting, {name}", make_data, quality, contenders)


def random_forest(name, make_data, quality):
    contenders = {
        OURS: ours("random_forest"),
        "scikit-learn": seeded("sklearn.ensemble.RandomForest{}", n_jobs=CORES),
        INTELEX: seeded("sklearnex.ensemble.RandomForest{}", n_jobs=CORES),
    }
    return Case(f"forest, {name}", make_data, quality, contenders)


def torch_network(split):
    import torch
    from torch import nn

    torch.manual_seed(0)
    X, y = torch.from_numpy(split.X), torch.from_numpy(split.y)
    layers = nn.Linear(X.shape[1], UNITS), nn.ReLU(), nn.Linear(UNITS, len(split.classes))
    model = nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters(), STEP, fused=True)
    for _ in range(PASSES):
        for rows in torch.randperm(len(X)).split(BATCH_ROWS):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(X.index_select(0, rows)), y[rows]).backward()
            optimizer.step()
    return lambda X: model(torch.from_numpy(X)).detach().numpy()


CASES = [
    Case(
        "tree of depth 12, 200,000 x 50",
        partial(tangled, 200_000),
        "AUC",
        {
            OURS: ours("decision_tree", max_depth=12, min_leaf_rows=20),
            "LightGBM": lightgbm(n_estimators=1, max_depth=12, num_leaves=4096),
        },
    ),
    Case(
        "tree of depth 4, wine",
        wine,
        "R²",
        {
            OURS: ours("decision_tree", max_depth=4),
            "scikit-learn": seeded("sklearn.tree.DecisionTree{}", max_depth=4),
        },
    ),
    random_forest("wine", wine, "R²"),
    random_forest("Adult", adult, "AUC"),
    random_forest("digits", digits, "accuracy"),
    boosting("wine", wine, "R²"),
    boosting("Adult", adult, "AUC"),
    # Left to stop by itself, it goes on to a score that the peers' 100 trees do not reach.
    boosting("200,000 x 50, 35 rounds", partial(tangled, 200_000), "AUC", max_iterations=35),
    Case("network, wine", wine, "R²", {OURS: ours("neural_network"), "scikit-learn": network()}),
    Case(
        "network, digits",
        digits,
        "accuracy",
        {OURS: ours("neural_network"), "scikit-learn": network(early_stopping=True)},
    ),
    Case(
        f"network, digits, {UNITS} units, {PASSES} passes",
        digits,
        "accuracy",
        {
            OURS: ours(
                "neural_network",
                hidden_layers=[UNITS],
                batch_size=BATCH_ROWS,
                max_iterations=PASSES,
                tolerance=0,
            ),
            "scikit-learn": network(
                max_iter=PASSES, learning_rate_init=STEP, n_iter_no_change=PASSES
            ),
            # Its first optimiser imports a compiler, so one run would be unfair.
            "PyTorch": Contender(
                torch_network,
                lambda model, split: score(model(split.test_X), split),
                "torch",
                in_float32,
                runs=3,
            ),
        },
    ),
]
