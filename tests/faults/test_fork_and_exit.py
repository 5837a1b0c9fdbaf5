"""A process may fork, or end, whatever its threads and ours are doing."""

import subprocess
import sys

import pytest

from tests.faults.processes import finish, linux_only, run, start

FORKING = """
    import gc

    def in_child(work):
        "Print the exit status of a child that does `work`; it is killed if it hangs."
        if not (child := os.fork()):
            signal.alarm(100)
            os._exit(0 if work() else 1)
        print(os.waitpid(child, 0)[1], flush=True)

    def predict(rows):
        block = mx.gluon.nn.HybridLambda(lambda x: mx.np.tanh(x @ x.T).sum())
        block.hybridize(strict=True)
        return block(mx.np.ones((rows, 300))).item()
"""


@linux_only
def test_a_child_forked_after_use_gets_workers_of_its_own_and_ends_cleanly():
    script = """
        expected = train()
        in_child(lambda: train() == expected and threading.active_count() == 2 and not in_child(train))
        if not os.fork():
            sys.exit(train() != expected)  # through the exit handlers
        print(os.wait()[1], train() == expected)
    """
    assert run(FORKING, script, num_threads=2) == ["0", "0", "0", "True"]


@linux_only
def test_a_child_forked_during_use_can_compile_and_run():
    script = """
        expected, stop = train(), False
        def keep_busy():
            while not stop:
                train()
        thread = threading.Thread(target=keep_busy)
        thread.start()
        for rows in range(201, 205):
            in_child(lambda: train(rows) and train() == expected)
        stop = True
    """
    assert run(FORKING, script, num_threads=2) == ["0"] * 4


@linux_only
def test_a_child_forked_while_another_thread_compiles():
    script = """
        compiling, forked = threading.Event(), threading.Event()
        def wait_inside_the_compiler(frame, event, argument):
            if frame.f_globals["__name__"].startswith("autodiff.compiler.") and frame.f_code.co_name == "simplify":
                compiling.set()
                forked.wait()
        def compile_slowly():
            sys.setprofile(wait_inside_the_compiler)
            print(predict(10))
        threading.Thread(target=compile_slowly).start()
        compiling.wait()
        in_child(lambda: predict(20) == 400 and gc.isenabled())
        forked.set()
    """
    assert run(FORKING, script, num_threads=2) == ["0", "100.0"]


ENDINGS = {
    "with workers awake": "train()",
    "with a tape alive": """
        x = mx.np.ones((300, 300))
        x.attach_grad()
        with mx.autograd.record():
            y = x @ x
    """,
    "training in an exit handler": """
        import atexit
        atexit.register(lambda: train() == expected or os._exit(1))
        expected = train()
    """,
    "with loaders' threads stuck": """
        import contextlib
        stuck = mx.gluon.data.SimpleDataset([0]).transform(lambda item: threading.Event().wait())
        with contextlib.suppress(mx.MXNetError):
            list(mx.gluon.data.DataLoader(stuck, 1, num_workers=1, thread_pool=True, timeout=0.05))
        source = mx.io.NDArrayIter(mx.nd.ones(2))
        source.next = threading.Event().wait
        batches = mx.io.PrefetchingIter(source)
    """,
    "while daemon threads replay and compile": """
        import itertools
        going = threading.Barrier(3)
        def repeat(work):
            for turn in itertools.count():
                work(turn)
                turn or going.wait()
                time.sleep(0.01)  # locks are not fair
        x, block = mx.np.ones((600, 600)), mx.gluon.nn.HybridLambda(lambda x: x @ x)
        block.hybridize(strict=True)
        from autodiff.backends.cpu.runtime.target import current_target
        # LLVM parses one long line in quadratic time.
        body = os.linesep.join(f"%v{n + 1} = fmul double %v{n}, %v0" for n in range(100))
        source = "".join(f"define double @f{n}(double %v0) {{{body} ret double %v100}}" for n in range(300))
        for work in (lambda turn: block(x), lambda turn: linker.machine_code(source, current_target())):
            threading.Thread(target=repeat, args=(work,), daemon=True).start()
        going.wait()
        time.sleep(0.15)  # until LLVM has parsed the next module and is generating its code
    """,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_exit_is_silent_and_keeps_its_status(ending):
    assert finish(start(ENDINGS[ending], "print('done'); sys.exit(3)", num_threads=3), status=3) == ["done"]


def test_an_exit_handler_older_than_the_import_can_wait_for_a_thread_that_compiles():
    script = """if True:
        import atexit, threading
        leaving, done = threading.Event(), threading.Event()
        atexit.register(lambda: (leaving.set(), print(done.wait(60))))
        import autodiff as mx
        block = mx.gluon.nn.HybridLambda(lambda x: x * x + 1)
        block.hybridize(strict=True)
        block(mx.np.ones(2))
        threading.Thread(target=lambda: (leaving.wait(), block(mx.np.ones((3, 3))), done.set()), daemon=True).start()
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
