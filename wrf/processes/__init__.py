"""Python work for the cores that a run leaves idle. Threads cannot do it, since it holds the GIL.

The pool is joblib's loky, which does not run the user's script again as `multiprocessing` would.
It only saves time: a task that it has not begun when the result is needed is done in this process.
"""

from wrf.processes.spare_cores import SpareCores, Task

__all__ = ["SpareCores", "Task"]
