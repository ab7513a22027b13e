"""Tiny data, a tiny model that records what it is given, and real processes to run them in."""

import logging
import multiprocessing
import os
import socket
import subprocess
import traceback
import warnings
from multiprocessing.connection import wait

import lightning as L
import numpy as np
import psutil
import torch
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch.nn.functional import cross_entropy

import lightning_data as ld
from lightning_data import transforms as T

AUGMENTING = [T.RandomCrop(4, padding=1), T.RandomHorizontalFlip(), T.ToRange(0, 1)]


def rows(count, seed=0):
    """Noise images of 4 x 4 x 3. Three quarters of the labels are 0, and the rest are 1."""
    return np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), np.uint8), (np.arange(count) % 4 == 0) * 1


def tiny(train=40, val=7, **options):
    """By default, 5 training batches of 8 rows."""
    options = {"train_transforms": AUGMENTING, "returns": ("image", "label", "index"), "num_workers": None} | options
    options.setdefault("global_batch_size", None if "batch_size" in options else 8)
    held = {"val": rows(val, 1)} if val else {"val_split": 0}
    return ld.ArrayDataModule(rows(train), **held, **options)


def summary(batch):
    """The index and a digest of the pixels of each row, in the batch's own nesting."""
    images, _, index = batch
    return torch.stack(
        [index, (images.flatten(-3).double() * 255 * torch.arange(48)).sum(-1).round().long()], -1
    ).tolist()


class Model(L.LightningModule):
    """Its weights depend on the order of batches, on momentum and on a schedule. `seen` is by (epoch, batch)."""

    def __init__(self, lr=0.1):
        super().__init__()
        self.lr = lr
        self.layer = torch.nn.Linear(48, 2)
        torch.nn.init.zeros_(self.layer.weight), torch.nn.init.zeros_(self.layer.bias)
        self.seen, self.validated, self.dtypes = [], [], set()

    def forward(self, images):
        return self.layer(images.reshape(-1, 48))

    def training_step(self, batch, batch_idx):
        self.seen.append((self.current_epoch, batch_idx, summary(batch)))
        self.dtypes.add(batch[0].dtype)
        return cross_entropy(self(batch[0]), batch[1].flatten())

    def on_validation_start(self):
        self.validated.append([])

    def validation_step(self, batch):
        self.validated[-1].append(batch[2].tolist())
        self.log("rows", float(len(batch[2])), on_step=True, sync_dist=True, batch_size=len(batch[2]))

    def predict_step(self, batch):
        return batch[0].flatten(1)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), self.lr, momentum=0.9)
        decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": decay, "interval": "step"}}

    def weights(self):
        return self.layer.weight.flatten().tolist()


def trainer(**options):
    """A quiet Trainer on the CPU, under DDP if it is made within `in_ranks`."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    if "TEST_RANKS" in os.environ:
        nodes = int(os.environ["TEST_NODES"])
        quiet |= {"strategy": "ddp", "devices": int(os.environ["TEST_RANKS"]) // nodes, "num_nodes": nodes}
    if "max_steps" not in options:
        quiet["max_epochs"] = 3
    return L.Trainer(**{"accelerator": "cpu", "num_sanity_val_steps": 0} | quiet | options)


def fitted(data, model=None, ckpt_path=None, **options):
    """The model after a fit."""
    model = model or Model()
    if getattr(data, "val_dataloader", None) is None:
        options.setdefault("limit_val_batches", 0)
    trainer(**options).fit(model, data, ckpt_path=ckpt_path)
    return model


def strict():
    """Make errors of our warnings, and of Lightning's about data loaders."""
    warnings.simplefilter("error", ld.DataWarning)
    warnings.filterwarnings("error", r"(?is).*(dataloader|sampler|workers|resum|batch.size|indices)", UserWarning)
    warnings.filterwarnings("ignore", ".*validation_step", PossibleUserWarning)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def in_ranks(count, function, *arguments, nodes=1, timeout=300):
    """What `function` returns in each of `count` processes, launched as a cluster would. `None` from one that died.

    They are forked from a server that has done the imports, and a function may use any number of Trainers.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "torch._dynamo", "lightning_data.kernels.resample"])
    shared = {"TEST_RANKS": count, "TEST_NODES": nodes, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    started, results = {}, {}
    try:
        for rank in range(count):
            place = dict(zip(["NODE_RANK", "LOCAL_RANK"], divmod(rank, count // nodes), strict=True))
            environment = dict(os.environ) | ({k: str(v) for k, v in (shared | place).items()} if count > 1 else {})
            ours, theirs = context.Pipe(duplex=False)
            started[ours] = context.Process(target=_run, args=(theirs, environment, function, arguments))
            started[ours].start()
            theirs.close()
        while waiting := started.keys() - results.keys():
            ready = wait(waiting, timeout)
            assert ready, "the ranks hang"
            for pipe in ready:
                try:
                    results[pipe], failure = pipe.recv()
                except EOFError:
                    results[pipe], failure = None, None
                assert failure is None, failure
        return [results[pipe] for pipe in started]
    finally:
        for process in started.values():
            process.join(10 if len(results) == count else 0)
            if process.is_alive():
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    member.kill()


def alone(function, *arguments):
    """What `function` returns in a process of its own."""
    return in_ranks(1, function, *arguments)[0]


def signal_own_group(number):
    """From within `in_ranks`: have another process signal this one and its workers, as a scheduler does."""
    assert os.getpgid(0) == os.getpid()
    subprocess.run(["sh", "-c", f"kill -{int(number)} -{os.getpid()}"], start_new_session=True, check=True)


def _run(pipe, environment, function, arguments):
    os.setsid()  # so that a test can signal this process and its workers, and nothing else
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)
    strict()
    try:
        pipe.send((function(*arguments), None))
    except BaseException:
        pipe.send((None, traceback.format_exc()))
