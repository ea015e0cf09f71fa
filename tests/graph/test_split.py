import numpy as np

from transgnn.graph.split import Split, stratified_split


def test_each_class_is_split_evenly_and_unlabelled_nodes_are_left_out():
    labels = np.array([0] * 101 + [1] + [2] * 50 + [-1] * 9, np.int32)
    split = stratified_split(labels, 0)
    for label in (0, 2):
        shares = np.bincount(split[labels == label], minlength=4) / (labels == label).sum()
        np.testing.assert_allclose(shares, [0, 0.6, 0.2, 0.2], atol=0.025)
    assert split[labels == 1] == Split.TRAIN
    assert not split[labels == -1].any()
    assert (split == stratified_split(labels, 0)).all()
    assert (split != stratified_split(labels, 1)).any()


def test_the_seed_also_changes_a_split_of_distinct_numbers():
    labels = np.arange(100.0)
    one, other = stratified_split(labels, 0), stratified_split(labels, 1)
    assert (one != other).any()
    assert np.bincount(one).tolist() == [0, 60, 20, 20]
    assert abs(labels[one == Split.TEST].mean() - labels.mean()) < 8
