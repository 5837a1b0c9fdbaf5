"""The parts of data-parallel training that need no launcher."""

import os
import subprocess
import sys

import numpy as np
import pytest

import autodiff as mx
from autodiff import gluon
from autodiff import primitives as P
from autodiff.backends.cpu.runtime import threads
from autodiff.distributed import launcher
from autodiff.gluon.data import ShardSampler
from autodiff.ir.program import Program
from autodiff.primitives.collectives import means_over_ranks
from tests.distributed.checks import ALL, mlp, plain_step, sequence, trainer_of, values_of


def test_without_a_launcher_the_world_is_one_rank():
    store, out = mx.kv.create("dist_sync"), mx.nd.zeros(2)
    store.pushpull("w", [mx.nd.ones(2), mx.nd.ones(2)], out)
    assert (store.rank, store.num_workers, out.tolist()) == (0, 1, [2, 2])
    assert list(ShardSampler(3, shuffle=False)) == [0, 1, 2]


@pytest.mark.parametrize(("even", "lengths"), [(True, [3, 3, 3]), (False, [4, 4, 3])])
def test_shards_are_disjoint_and_change_with_the_epoch(even, lengths):
    samplers = [ShardSampler(11, 3, part, even=even) for part in range(3)]
    epochs = [[list(sampler) for sampler in samplers] for _ in range(2)]
    for shares in epochs:
        assert list(map(len, shares)) == list(map(len, samplers)) == lengths
        assert len(set().union(*shares) & set(range(11))) == sum(lengths)
    assert epochs[0] != epochs[1]
    samplers[2].set_epoch(0, skip=1)
    assert (len(samplers[2]), list(samplers[2]), list(samplers[2])) == (2, epochs[0][2][1:], epochs[1][2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((5, 2), "both"), ((5, 2, 2), "below num_parts"), ((1, 2, 0), "too few"), ((2.5,), "length must be")],
)
def test_bad_shards(arguments, message):
    with pytest.raises(mx.MXNetError, match=message):
        ShardSampler(*arguments)


def test_a_checkpoint_that_does_not_fit_is_refused_and_changes_nothing(tmp_path):
    net = mlp()
    trainer = trainer_of(net)
    plain_step(net, trainer, ALL)
    trainer.save_checkpoint(tmp_path / "run")
    trainer.save_states(tmp_path / "states")
    with pytest.raises(mx.MXNetError, match="not a checkpoint"):
        trainer.load_checkpoint(tmp_path / "states")
    other = sequence(gluon.nn.Dense(7, in_units=5), gluon.nn.Dense(3, in_units=7))
    before = values_of(other)
    with pytest.raises(mx.MXNetError, match=r"\(3, 7\).*\(2, 7\)"):
        trainer_of(other).load_checkpoint(tmp_path / "run")
    np.testing.assert_equal(values_of(other), before)


def test_a_metric_with_its_own_get_must_say_how_to_merge():
    class Largest(gluon.metric.EvalMetric):
        def get(self):
            return self.name, self.largest

    with pytest.raises(mx.MXNetError, match="must define merge"):
        Largest("a").merge(Largest("b"))


def test_rewriting_one_branch_keeps_collectives_in_order():
    specs = [P.Spec((1, size), np.dtype("float32")) for size in (2, 3)]
    program = Program.trace(lambda a, b: means_over_ranks([-a], [0]) + means_over_ranks([b], [0]), specs)
    rewritten = program.rewrite(lambda x: x.inputs[0] if x.primitive is P.negative else x)
    assert [x.size for x in rewritten.steps if x.primitive.kind is P.Kind.HOST] == [3, 4]


@pytest.mark.parametrize(
    ("variables", "own_cores", "expected"),
    [
        ({}, 16, 16),
        ({"PMI_RANK": "0", "PMI_SIZE": "8", "MPI_LOCALNRANKS": "4"}, 16, 4),
        ({"PMI_RANK": "0", "PMI_SIZE": "4"}, 4, 4),  # bound to its share already
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, 8, 2),  # bound to a socket
        ({"PMIX_RANK": "0", "SLURM_STEP_TASKS_PER_NODE": "32(x2),31"}, 16, 1),
    ],
)
def test_ranks_share_the_cores_of_their_host(variables, own_cores, expected, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(16 if process else own_cores)), False)
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(threads, "Path", lambda *parts: tmp_path / "no quota")
    assert (launcher.is_launched(), threads.thread_count()) == (bool(variables), expected)


def test_mpi4py_without_a_library_gives_one_error_with_the_remedy(tmp_path):
    (tmp_path / "mpi4py").mkdir()
    (tmp_path / "mpi4py" / "__init__.py").touch()
    (tmp_path / "mpi4py" / "MPI.py").write_text("raise RuntimeError('cannot load')")
    script = f"import sys, autodiff; sys.path.insert(0, {str(tmp_path)!r}); autodiff.kv.create('dist_sync')"
    launched = os.environ | {"PMI_RANK": "0", "PMI_SIZE": "2"}
    done = subprocess.run([sys.executable, "-c", script], env=launched, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("Traceback")) == (1, 1)
    assert "pip install mpich" in done.stderr
