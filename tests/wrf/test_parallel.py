import operator
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from functools import partial

import matplotlib
import psutil
import pytest

from wrf.parallel import SpareCores
from wrf.plots.style import start_drawing
from wrf.plots.tuning import weights_by_method


@pytest.fixture(scope="module")
def cores():
    with SpareCores(2) as spare:
        yield spare


def once_taken(task, cores):
    """The task's result, without taking it back from the other process."""
    while task in cores._queue and not cores._pool_failure:
        time.sleep(0.01)
    return task.result()


def own_pid():
    return os.getpid()


def test_a_task_is_done_in_another_process(cores):
    assert once_taken(cores.start(os.getpid), cores) != os.getpid()


def test_with_one_core_a_task_is_done_once_and_only_if_it_is_needed():
    calls = []
    with SpareCores(1) as alone:
        needed, _ = (alone.start(partial(calls.append, name)) for name in ("needed", "not"))
        needed.result(), needed.result()
    assert calls == ["needed"]


@pytest.mark.parametrize(
    "call", [own_pid, lambda: os.getpid(), partial(lambda _: os.getpid(), threading.Lock())]
)
def test_a_users_own_code_stays_in_this_process(cores, call):
    assert once_taken(cores.start(call), cores) == os.getpid()


def test_a_warning_reaches_whoever_needs_the_result(cores):
    with pytest.warns(UserWarning, match="take care"):
        once_taken(cores.start(partial(warnings.warn, "take care")), cores)


def test_an_error_of_another_process_is_raised_with_its_traceback_and_not_tried_again(cores):
    only_there = partial(exec, f"import os; assert os.getpid() == {os.getpid()}, 'there'", {})
    with pytest.raises(AssertionError, match="there") as raised:
        once_taken(cores.start(only_there), cores)
    assert "Traceback" in str(raised.value.__cause__)
    assert once_taken(cores.start(os.getpid), cores) != os.getpid()


def test_an_error_in_a_task_done_meanwhile_waits_for_whoever_needs_it(cores):
    slow = cores.start(partial(time.sleep, 0.3))
    while not slow.run_lock.locked():
        time.sleep(0.01)
    failing = cores.start(partial(operator.truediv, 1, 0))
    slow.result()
    with pytest.raises(ZeroDivisionError):
        failing.result()


def test_while_it_waits_this_process_does_other_tasks(cores):
    slow = cores.start(partial(time.sleep, 0.5))
    while not slow.run_lock.locked():
        time.sleep(0.01)
    calls = []
    cores.start(partial(calls.append, "meanwhile"))
    slow.result()
    assert calls == ["meanwhile"]


def test_when_the_other_process_is_killed_this_one_does_its_work_and_says_so():
    with pytest.warns(RuntimeWarning, match="SIGKILL"), SpareCores(2) as spare:
        psutil.Process(once_taken(spare.start(os.getpid), spare)).kill()
        assert once_taken(spare.start(os.getpid), spare) == os.getpid()
        assert spare.start(os.getpid).result() == os.getpid()
        time.sleep(0.2)


def test_ctrl_c_is_left_to_this_process(cores):
    other = once_taken(cores.start(os.getpid), cores)
    os.kill(other, signal.SIGINT)
    assert once_taken(cores.start(os.getpid), cores) == other


def test_where_no_process_can_be_started_this_one_does_the_work_and_says_so(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("no semaphores")

    monkeypatch.setattr("wrf.parallel.ProcessPoolExecutor", refuse)
    with pytest.warns(RuntimeWarning, match="no semaphores"), SpareCores(2) as spare:
        assert spare.start(os.getpid).result() == os.getpid()


def test_ctrl_c_spares_a_process_that_is_still_starting():
    with SpareCores(2) as spare:
        before = set(psutil.Process().children())
        spare.prepare()
        for process in set(psutil.Process().children()) - before:
            process.send_signal(signal.SIGINT)
        assert once_taken(spare.start(os.getpid), spare) != os.getpid()


def test_the_end_of_the_block_stops_a_task_that_is_under_way():
    with SpareCores(2) as spare:
        other = once_taken(spare.start(os.getpid), spare)
        endless = spare.start(partial(time.sleep, 1000))
        while not endless.run_lock.locked():
            time.sleep(0.01)
    assert not psutil.pid_exists(other)


def test_a_script_needs_no_main_guard_and_when_killed_leaves_no_process_or_message(tmp_path):
    (tmp_path / "script.py").write_text(
        "import functools, time, wrf.parallel\n"
        "task = wrf.parallel.SpareCores(2).start(functools.partial(time.sleep, 1000))\n"
        "while not task.run_lock.locked(): time.sleep(0.01)\n"
        "print('sent', flush=True); task.result()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    script = psutil.Popen([sys.executable, tmp_path / "script.py"], **pipes)
    assert script.stdout.readline() == b"sent\n" and script.children()
    script.kill()
    # The pipes stay open for as long as any of its processes lives.
    assert script.communicate(timeout=60) == (b"", b"")


def test_a_figure_is_the_same_from_either_process_under_the_users_settings(cores):
    figure = partial(weights_by_method, {"exact": [0.25, 0.75]})
    usual = start_drawing(SpareCores(), figure).result()
    with matplotlib.rc_context({"axes.facecolor": "yellow"}):
        here = start_drawing(SpareCores(), figure).result()
        there = start_drawing(cores, figure)
    while not there.outcome.done():
        time.sleep(0.01)
    assert there.result() == here != usual
