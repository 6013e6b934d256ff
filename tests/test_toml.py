import numpy as np
import pytest

import bre_jax as bre


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "p.toml").write_text(text, encoding="utf-8", newline="")
        return tmp_path / "p.toml"

    return write


def test_a_linear_problem_with_the_papers_prior(file):
    text = """\ufefffeatures = [[1, 0], [0, 1], [0.98, 0.2]]\r
    theta = [2, 0]\r
    noise = 3.0
    prior_precision = 4
    target = { kind = "top-k", k = 2 }"""
    problem = bre.load_problem(file(text))
    np.testing.assert_allclose(problem.environment.means, [2, 0, 1.96])
    np.testing.assert_allclose(problem.model.prior.root, 1.5 * np.eye(2))
    assert (problem.model.noise, problem.target.k) == (3, 2)
    assert bre.load_problem(file(text), k=1).target.k == 1


def test_other_families_and_priors(file):
    coins = bre.load_problem(file('means = [0.1, 0.2]\nfamily = "Bernoulli"'))
    assert (coins.model.family, coins.model.prior) == ("bernoulli", None)
    text = """features = [[1, 0], [1, 1]]
    theta = "prior"
    prior_mean = [1, 2]
    prior_covariance = [[2, 1], [1, 2]]"""
    truth = bre.load_problem(file(text)).environment
    np.testing.assert_allclose(truth.means, [1, 3])
    np.testing.assert_allclose(truth.root.T @ truth.root, [[2, 3], [3, 6]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("means = [1, 2]\nnoise = -1", "noise must be positive, but is -1"),
        ("means = [1, nan]", "means[1] must be finite"),
        ("features = [[1, 0], [0, 1]]\ntheta = [1, 2, 3]", "theta has 3 entries, but there are 2"),
        ("features = [[1, 0], [0]]\ntheta = [1, 2]", "rows of one length"),
        ("features = [[0], [0]]\ntheta = [1]", "features are all zero"),
        ("features = [[1, 0], [0, 1]]", "either means, or features and theta"),
        ("means = []", "means must be a list of numbers"),
        ("means = [1, 2]\nnoize = 1", "noize"),
        ('means = [1, "2"]', "means[1]"),
        ("means = [1, 2", "Unclosed array"),
        ('means = [1, 2]\nfamily = "bernoulli"', "means[1] must be in [0, 1]"),
        ('means = [1, 2]\nfamily = "cauchy"', "unknown family 'cauchy'"),
        ('means = [1, 2]\ntarget = { kind = "top-k" }', "target.k"),
        ("means = [1, 2]\nprior_covariance = [[1, 2], [2, 1]]", "positive definite"),
        ("means = [1, 2]\nprior_mean = 1", "prior_mean needs"),
        ("means = [1, 2]\nprior_precision = 0", "prior_precision must be positive"),
        ("means = [1, 2]\nversion = 2", "version"),
    ],
)
def test_a_bad_file_gets_one_message(command, file, text, cause):
    code, _, err = command("run", file(text))
    assert code == 2
    assert err.count("\n") == 1
    assert "p.toml" in err
    assert cause in err
