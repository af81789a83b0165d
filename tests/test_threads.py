"""How threads share chunks out. Barriers show what runs at once, so no test depends on speed."""

import threading
import time

import numpy as np
import pytest

import centile
from centile.parallel import Workers
from centile.threads import shared_property, with_idle_threads

PATIENCE = 20


@pytest.fixture(params=[2, 3])
def cores(request, monkeypatch):
    monkeypatch.setattr("centile.parallel._cores", lambda: request.param)
    return request.param


@pytest.mark.parametrize("chunks", range(9))
def test_each_chunk_and_part_is_done_once_and_comes_in_order(cores, chunks):
    done = []

    def work(chunk):
        parts = [(chunk, k) for k in range(4)]
        return list(with_idle_threads(lambda part: done.append(part) or part, parts))

    expected = [[(chunk, k) for k in range(4)] for chunk in range(chunks)]
    assert Workers(None).map(work, range(chunks)) == expected
    assert sorted(done) == [part for parts in expected for part in parts]


def test_the_last_round_starts_together_and_no_sooner(cores):
    # The first chunk frees one thread. The rest of its round wait for all of the last round.
    first, rest = (threading.Barrier(n, timeout=PATIENCE) for n in (cores, 2 * cores - 1))
    started = []

    def work(chunk):
        started.append(chunk)
        if chunk < cores:
            first.wait()
        if chunk:
            rest.wait()

    Workers(None).map(work, range(2 * cores))
    assert sorted(started[:cores]) == list(range(cores))


def test_fewer_workers_than_cores_are_never_exceeded(monkeypatch):
    monkeypatch.setattr("centile.parallel._cores", lambda: 8)

    def part(_):
        time.sleep(0.002)
        return threading.get_ident()

    for chunks in (1, 5):
        found = Workers(2).map(lambda _: list(with_idle_threads(part, range(6))), range(chunks))
        assert len(set(np.ravel(found))) <= 2


def test_idle_threads_take_parts_of_a_lone_chunk(cores):
    together = threading.Barrier(cores, timeout=PATIENCE)
    (places,) = Workers(None).map(
        lambda _: list(with_idle_threads(lambda _: together.wait(), range(cores))), [0]
    )
    assert sorted(places) == list(range(cores))


@pytest.mark.parametrize("failing", [0, 3, 6])
def test_an_error_reaches_the_caller_and_leaves_no_thread_waiting(cores, failing):
    before = set(threading.enumerate())

    def work(chunk):
        time.sleep(0.005)
        return list(with_idle_threads(lambda part: 1 / (part or chunk - failing), [1, 0]))

    with pytest.raises(ZeroDivisionError):
        Workers(None).map(work, range(7))
    assert set(threading.enumerate()) <= before


def test_a_shared_property_is_worked_out_once(cores):
    calls, together = [], threading.Barrier(cores, timeout=PATIENCE)

    class Slow:
        @shared_property
        def value(self):
            calls.append(time.sleep(0.02))
            return len(calls)

    slow = Slow()
    assert (
        Workers(None).map(lambda _: (together.wait(), slow.value)[1], range(cores)) == [1] * cores
    )


def test_a_shared_property_holds_up_no_other_instance_and_leaves_no_lock():
    together = threading.Barrier(2, timeout=PATIENCE)

    class Meeting:
        @shared_property
        def place(self):
            return together.wait()

    meetings = [Meeting(), Meeting()]
    assert sorted(Workers(2).map(lambda meeting: meeting.place, meetings)) == [0, 1]
    assert [list(vars(meeting)) for meeting in meetings] == [["place"]] * 2


def test_shares_of_a_pass_give_the_same_scores_on_any_number_of_cores():
    table = centile.synthetic_cohort(21_000, 4, 2, seed=1)
    one, three = (centile.fit(table, workers=n).score(table[:50])["z"] for n in (1, 3))
    assert one.notna().all()
    np.testing.assert_array_equal(one, three)
