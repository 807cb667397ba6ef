"""Python work for the cores that a run leaves idle. Threads cannot do it, since it holds the GIL.

The other processes only save time. Whatever they have not begun when it is needed, cannot be sent,
or fail at, is done in this process. So results and errors are the same without them.

They are plain child processes. The pools of `multiprocessing` run the user's script again, and
those of `loky` outlive a killed parent; and neither gives back a task that it has queued.
"""

from wrf.processes.spare_cores import SpareCores, Task

__all__ = ["SpareCores", "Task"]
