import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from abi_fast.execution import workers
from abi_fast.execution.workers import Work, Workers


def work_of(job, spans, unit=1, largest=10**9, arguments=lambda *bounds: bounds):
    return Work(job, arguments, spans, sum(map(len, spans)), unit, lambda: largest)


@given(
    st.lists(st.integers(0, 300), max_size=6), st.integers(1, 9), st.integers(1, 50), st.booleans()
)
def test_ranges_cover_the_spans_in_order_and_in_whole_units(edges, unit, largest, is_local):
    spans = [range(*pair) for pair in itertools.pairwise(sorted(edges))][::2]
    with ThreadPoolExecutor(3) as pool:
        found = list(Workers(None if is_local else pool).run(work_of(range, spans, unit, largest)))
    assert [row for _, _, rows in found for row in rows] == [row for span in spans for row in span]
    for start, stop, _ in found:
        (span,) = (span for span in spans if start in span)
        assert (start - span.start) % unit == 0
        assert stop <= span.stop
        assert stop - start <= max(largest, unit)


def test_cheap_rows_go_in_few_tasks(threads):
    assert len(list(Workers(threads).run(work_of(max, [range(10**7)])))) < 100


def test_a_stuck_row_holds_up_a_bounded_number_of_results(threads):
    most, submitted, is_full = 3 * workers.HELD_PER_WORKER, [], threading.Event()

    def arguments(start, stop):
        submitted.append(start)
        if len(submitted) == most:
            threading.Timer(0.1, is_full.set).start()
        return (start,)

    work = work_of(lambda start: start or is_full.wait(30), [range(1000)], 1, 1, arguments)
    assert next(Workers(threads).run(work)) == (0, 1, True)
    assert len(submitted) == most
