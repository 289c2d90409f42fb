"""What a network remembers of the costs that it was last searched with."""

import pickle
import weakref

from margem_planning import Network
from margem_planning.search.priced_maps import PricedNetwork


def searched():
    street = Network(list("abc"), list("bcd"), [1, 1, 1])
    costs = street.plain_costs().copy()
    costs.flags.writeable = False
    return street, costs, PricedNetwork(street, costs, signed=False).turns


def test_read_only_costs_are_checked_once_and_freed_with_the_network():
    street, costs, turns = searched()
    assert PricedNetwork(street, costs, signed=False).turns is turns
    held = weakref.ref(turns)
    del street, turns
    assert held() is None


def test_a_searched_network_can_be_pickled():
    street, costs, turns = searched()
    copied = pickle.loads(pickle.dumps(street))
    assert PricedNetwork(copied, costs, signed=False).turns.steps.tolist() == turns.steps.tolist()
