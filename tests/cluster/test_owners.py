"""Which node owns which part, as nodes go and come."""

from transgnn.cluster.owners import RayOwners, seated


def owners_of(order, lost=()):
    return [RayOwners(dict.fromkeys(order), set(lost)).owner(part) for part in range(24)]


def test_a_lost_nodes_parts_are_shared_and_no_others_move():
    before, after = owners_of("abcd"), owners_of("abcd", "b")
    assert [x for x, old in zip(after, before, strict=True) if x != old] == [*"acdacd"]


def test_a_new_node_gets_the_parts_of_a_lost_one_or_else_a_place_of_its_own():
    assert seated([*"abcd"], {"b", "d"}, ["e"]) == [*"aecd"]
    assert seated([*"abc"], {"b"}, ["e", "f"]) == [*"aecf"]
