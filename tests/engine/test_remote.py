"""What is remembered of the parcels sent to workers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from jaxlik.engine import remote

pytestmark = pytest.mark.quick


def test_the_count_of_parcels_sent_stays_bounded():
    class Parcel(bytearray):
        __hash__ = object.__hash__

    with ThreadPoolExecutor(1) as pool:
        courier = remote.Courier(pool, lambda parcel, _: len(parcel))
        for size in range(remote._SMALL, remote._SMALL + 2 * remote._KEPT):
            assert courier.submit((Parcel(size),), (), insist=False).result() == size
    assert len(remote._sent) == len(remote._received) == remote._KEPT
