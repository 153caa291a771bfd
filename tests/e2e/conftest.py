import pytest

pytest.register_assert_rewrite("harness")

from harness import labelled, run, write_csv  # noqa: E402


@pytest.fixture(scope="session")
def churn_csv(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("data") / "churn.csv", labelled(600))


@pytest.fixture(scope="session")
def churn_model(tmp_path_factory, churn_csv):
    """A small network trained on churn_csv. Tests that change it work on a copy."""
    model = tmp_path_factory.mktemp("model") / "churn"
    run("train", churn_csv, "--target", "churned", "--algorithm", "mlp", "--out", model)
    return model
