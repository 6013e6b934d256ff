"""Paths, spanning trees and game trees against brute force and SciPy."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array

import bre_jax as bre
from bre_jax.problems import graphs
from tests.optimiser import all_paths, all_spanning_trees, game_value, indicators

pytestmark = pytest.mark.usefixtures("x64")

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]


# Each kind makes a random target, the number of arms, every answer, and what those are worth.


def path(random):
    """With parallel edges, dead ends, and edges before the source and past the sink."""
    order = random.permutation(8).tolist()
    edges = [*itertools.pairwise(order), *itertools.pairwise(order[1::2])]
    edges += [(order[i], order[j]) for i, j in np.sort(random.permutation(8).reshape(4, 2))]
    edges += [(order[2], 8), (9, order[4]), (order[2], order[3])]
    edges = random.permutation(edges).tolist()
    target = bre.shortest_path(edges, order[1], order[6])
    return _of_edges(target, edges, all_paths(edges, order[1], order[6]))


def unlisted_path(random):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graphs, "MAX_LISTED_PATHS", 0)
        made = path(random)
    assert isinstance(made[0], graphs.Paths)
    return made


def spanning(random):
    edges = [(random.integers(vertex), vertex) for vertex in range(1, 5)]
    edges = random.permutation([*edges, *(random.permutation(5)[:2] for _ in range(5))])
    return _of_edges(bre.spanning_tree(edges), edges, all_spanning_trees(edges))


def _of_edges(target, edges, answers):
    return target, len(edges), answers, lambda means: -indicators(answers, len(edges)) @ means


def game(random):
    def grown(arms, parts):
        cuts = np.sort(random.permutation(len(arms) - 1)[: parts - 1]) + 1
        groups = np.split(arms, cuts)
        return [int(g[0]) if len(g) == 1 else grown(g, random.integers(1, 4)) for g in groups]

    tree = grown(random.permutation(12), 3)
    return bre.maximin(tree), 12, [[0], [1], [2]], lambda x: [game_value(m, x) for m in tree]


def padded(answers):
    return np.array(list(itertools.zip_longest(*answers, fillvalue=-1)), np.int32).T


def members(answer):
    return sorted(arm for arm in answer.tolist() if arm >= 0)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [path, unlisted_path, spanning, game])
def test_answers_against_a_list_of_all(kind, seed):
    random = np.random.default_rng(seed)
    target, arms, answers, worth = kind(random)
    rows = padded(answers)

    @jax.jit
    def ask(leader, means):
        return target.best(means), target.value(leader, means), *target.challenge(leader, means)

    for case in range(60):
        means = random.integers(-1, 2, arms) * 1.0 if case % 3 == 0 else random.normal(size=arms)
        values = np.array(worth(means))
        leader = values.argmax() if case % 2 else random.integers(len(answers))
        best, value, rival, theirs, ours = jax.device_get(ask(rows[leader], means))
        best, rival = answers.index(members(best)), answers.index(members(rival))
        assert values[best] == pytest.approx(values.max())
        assert [value, ours] == pytest.approx([values[leader]] * 2)
        assert rival != leader
        assert [theirs, values[rival]] == pytest.approx([np.delete(values, leader).max()] * 2)

    width = rows.shape[1]
    others = [
        sorted(random.permutation(arms + 1)[: random.integers(width) + 1]) for _ in range(500)
    ]
    others += [[*answer[:-1], answer[0]] for answer in answers]
    asked = [*answers, *others]
    admitted = jax.jit(jax.vmap(lambda answer: target.admits(answer, arms)))(padded(asked))
    assert admitted.tolist() == [answer in answers for answer in asked]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [path, spanning, game])
def test_a_cover_holds_every_world_where_the_leader_is_not_good(kind, seed):
    random = np.random.default_rng(seed)
    target, arms, answers, worth = kind(random)

    @jax.jit
    def holds(leader, means, epsilon, worlds):
        cover = target.cover(leader, means, epsilon)
        return ((cover.gains(worlds) > cover.margin) & cover.valid[None]).any(axis=1)

    seen = []
    for case, epsilon in enumerate([0.0, 0.3, 1.0] * 4):
        means = random.normal(size=arms)
        worlds = means[None] + random.normal(size=(100, arms)) * random.uniform(0, 2, (100, 1))
        leader = np.argmax(worth(means)) if case % 2 else random.integers(len(answers))
        values = np.array([worth(world) for world in worlds])
        is_bad = values.max(axis=1) > values[:, leader] + epsilon
        is_held = np.asarray(holds(padded(answers)[leader], means, epsilon, worlds))
        assert is_held[is_bad].all()
        assert (is_held == is_bad).all() or not target.has_tight_cover(arms, epsilon)
        seen += list(is_held)
    assert 0.1 < np.mean(seen) < 0.95


def test_large_graphs_against_scipy():
    def solved(target, edges):
        lengths = np.random.default_rng(0).uniform(0.1, 1, len(edges))
        best = members(jax.jit(target.best)(jnp.asarray(lengths)))
        return lengths[best].sum(), csr_array((lengths, np.int32(edges).T), shape=(40, 40))

    edges = list(itertools.combinations(range(40), 2))
    length, matrix = solved(bre.spanning_tree(edges), edges)
    assert length == pytest.approx(csgraph.minimum_spanning_tree(matrix).sum())
    edges = [(tail, head) for tail, head in edges if head - tail <= 3]
    length, matrix = solved(bre.shortest_path(edges, 0, 39), edges)
    assert length == pytest.approx(csgraph.dijkstra(matrix, indices=0)[39])


def test_few_but_very_long_paths_are_not_listed():
    chain = list(itertools.pairwise(range(4_990)))
    assert not bre.shortest_path(chain + chain[-10:], 0, 4_989).has_cover


@pytest.mark.parametrize("algorithm", ["lingape", "track-and-stop", "bre-g:stop=glrt", "oracle"])
def test_methods_that_list_paths_refuse_too_many(command, algorithm):
    code, _, err = command("run", "path:n=50", "-a", algorithm)
    assert code == 2
    assert "more than 2,000 paths" in err


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("make", "arguments", "cause"),
    [
        (bre.shortest_path, [[(0, 1), (1, 2), (2, 1)], 0, 2], "no cycle, but has 1 -> 2 -> 1"),
        (bre.shortest_path, [[(0, 1), (1, 1), (1, 2)], 0, 2], "no cycle, but has 1 -> 1"),
        (bre.shortest_path, [[(0, 1), (2, 1), (2, 3)], 0, 3], "no path leads from 0 to 3"),
        (bre.shortest_path, [[(0, 1)] * 3, 0, "1"], "the sink '1' is on no edge"),
        (bre.shortest_path, [[(0, 1)] * 3, 0, 0], "must differ"),
        (bre.shortest_path, [[(0, 1)] * 2, 0, 1], "2 edges, but there are 3 arms"),
        (bre.shortest_path, [[(0, 1)] * 5_001, 0, 1], "edges must be a whole number from 1 to"),
        (bre.spanning_tree, [[(0, 1), (1, 0), (2, 3)]], "nothing joins 0 to 2"),
        (bre.spanning_tree, [[(0, 1), (1, 1), (1, 2)]], "edges[1] joins 1 to itself"),
        (bre.spanning_tree, [[(0, 1), (1, 2, 3)]], "edges[1] must be two"),
        (bre.spanning_tree, [[(0, 1.5)]], "edges[0] must be two"),
        (bre.spanning_tree, [["ab", "bc", "ca"]], "edges[0] must be two"),
        (bre.spanning_tree, [[0, 1]], "edges must be pairs"),
        (bre.spanning_tree, [[(0, 1)] * 4], "4 edges, but there are 3 arms"),
        (bre.spanning_tree, [[(0, v) for v in range(1, 101)]], "from 1 to 100, not 101"),
        (bre.maximin, [[[0, 1], [3]]], "names arm 3, but the arms are 0 to 2"),
        (bre.maximin, [[[0], [2]]], "arm 1 is no leaf"),
        (bre.maximin, [[[0, 1], [2, 1]]], "names arm 1 2 times"),
        (bre.maximin, [[[0, 1, 2], []]], "the number of moves"),
        (bre.maximin, [[0, 1, -1]], "a leaf of the tree"),
        (bre.maximin, [nested(101)], "depth"),
        (bre.maximin, [np.arange(1_002).reshape(2, -1)], "the number of leaves"),
    ],
)
def test_a_bad_structure_gets_a_clear_error(make, arguments, cause):
    with pytest.raises(bre.InputError) as error:
        bre.gaussian_problem([1, 2, 3]).asking(make(*arguments))
    assert cause in str(error.value)


@pytest.mark.parametrize("k", [2, 8, 9, 20])
def test_round_off_does_not_choose_the_last_member(k):
    values = jnp.array([*range(1, k), 0.1 + 0.2, 0.3, 0])
    numbers = jnp.arange(k + 2, dtype=jnp.int32)  # a priority's low bits are the arm's number
    for ties, last in [(numbers, k - 1), (numbers + 64 * numbers[::-1], k)]:
        assert sorted(bre.TopK(k).best(values, ties).tolist()) == [*range(k - 1), last]
