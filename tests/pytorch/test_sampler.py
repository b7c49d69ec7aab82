"""`BagBatchSampler`: whole bags, in a DataLoader, and shared among processes."""

import numpy as np
import pytest

from sklearn_llp import bag_targets

torch = pytest.importorskip("torch")

from sklearn_llp.torch import BagBatchSampler  # noqa: E402


def bags_of(sizes, seed=0):
    ids = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    return ids, bag_targets(ids, counts=np.arange(len(sizes)) % 2)


IDS, Y = bags_of([4] * 25)


@pytest.mark.parametrize("seed", range(12))
def test_replicas_get_as_many_batches_of_whole_bags_and_each_row_once(seed):
    rng, num_replicas = np.random.default_rng(seed), 1 + seed % 4
    sizes = np.append(rng.integers(1, 12, size=rng.integers(20, 60)), 50)
    ids, y = bags_of(sizes, seed)
    options = {"shuffle": seed % 3 > 0, "num_replicas": num_replicas}
    samplers = [BagBatchSampler(y, 30, rank=rank, **options) for rank in range(num_replicas)]
    for _ in range(2):
        shards = [list(sampler) for sampler in samplers]
        assert {len(each) for each in (*shards, *samplers)} == {len(samplers[0])}
        batches = [rows for shard in shards for rows in shard]
        assert sorted(np.concatenate(batches)) == list(range(len(y)))
        for rows in batches:
            held = np.unique(ids[rows])
            assert len(rows) == sizes[held].sum() and (len(rows) <= 30 or len(held) == 1)


def test_bags_are_repeated_only_if_replicas_would_otherwise_wait():
    ids, y = bags_of([5] * 3)
    shards = [list(BagBatchSampler(y, 100, num_replicas=4, rank=rank)) for rank in range(4)]
    assert [[len(rows) for rows in shard] for shard in shards] == [[5]] * 4
    assert set(ids[np.ravel(shards)]) == {0, 1, 2}


def test_epochs_deal_the_bags_anew_and_can_be_repeated():
    sampler = BagBatchSampler(Y, 20, seed=0)
    first, second = list(sampler), list(sampler)
    assert set(map(frozenset, first)) != set(map(frozenset, second))
    resumed = BagBatchSampler(Y, 20, seed=0)
    resumed.set_epoch(1)
    assert list(resumed) == second


def test_pytorchs_generator_seeds_it():
    runs = []
    for _ in range(2):
        torch.manual_seed(0)
        runs.append([list(BagBatchSampler(Y, 20)) for _ in range(2)])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][1]


def test_labels_are_bags_of_one_and_rows_of_no_weight_are_left_out():
    assert list(BagBatchSampler(torch.tensor([1, 0, 1]), 2, shuffle=False)) == [[0, 1], [2]]
    y = bag_targets([1, 1, 0, 0, 0], counts=[1, 2], multiplicity=[9, 0, 1, 0, 1])
    assert list(BagBatchSampler(y, 2, shuffle=False)) == [[0], [2, 4]]


@pytest.mark.parametrize("persistent", [False, True])
def test_a_data_loader_with_workers_gives_the_same_epochs(persistent):
    dataset = torch.utils.data.TensorDataset(torch.tensor(IDS), torch.arange(100))
    loader = torch.utils.data.DataLoader(
        dataset,
        batch_sampler=BagBatchSampler(Y, 20, seed=0),
        num_workers=2,
        persistent_workers=persistent,
    )
    alone = BagBatchSampler(Y, 20, seed=0)
    assert len(loader) == 5
    for _ in range(2):
        assert [rows.tolist() for _, rows in loader] == list(alone)


def test_the_process_group_gives_the_rank(monkeypatch):
    expected = list(BagBatchSampler(Y, 20, num_replicas=3, rank=2))
    for name, value in {"is_initialized": True, "get_world_size": 3, "get_rank": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    assert list(BagBatchSampler(Y, 20)) == expected
    assert len(BagBatchSampler(Y, 20, num_replicas=1)) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"seed": -1}, "seed"),
        ({"num_replicas": 2}, "needs a rank"),
        ({"num_replicas": 2, "rank": 2}, "rank"),
    ],
)
def test_wrong_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        BagBatchSampler(Y, **options)
