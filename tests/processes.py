"""Real processes for tests, which start in a millisecond because they are forked."""

import multiprocessing
from contextlib import contextmanager

FORK = multiprocessing.get_context("fork")
#: Seconds after which a process is taken to hang.
PATIENCE = 120


class Child:
    def __init__(self, process, pipe):
        self.process, self.pipe = process, pipe

    def receive(self):
        assert self.pipe.poll(PATIENCE), "the child process hangs"
        return self.pipe.recv()

    def kill(self):
        self.process.kill()
        self.process.join()

    def finish(self):
        self.process.join(PATIENCE)
        assert self.process.exitcode == 0


@contextmanager
def child(function, *arguments):
    """Runs `function(pipe, *arguments)` in another process, which does not outlive the block."""
    ours, theirs = FORK.Pipe()
    process = FORK.Process(target=function, args=(theirs, *arguments))
    process.start()
    theirs.close()
    running = Child(process, ours)
    try:
        yield running
    finally:
        running.kill()
        ours.close()


def in_child(function, *arguments):
    """What `function` returns in another process. If that dies, this raises `EOFError`."""
    with child(lambda pipe: pipe.send(function(*arguments))) as running:
        return running.receive()
