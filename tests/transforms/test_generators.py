import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from lightning_data.transforms.foreign import borrowed_generators
from tests.transforms.colour_cases import applied, draws


def slow_noise(image):
    time.sleep(0.002)  # lets another thread run between the seeding and the draw
    return torch.rand(image.shape)


def test_two_threads_get_the_batches_that_each_gets_alone():
    def batch(seed):
        return applied(slow_noise, torch.zeros(8, 1, 2, 2), draws(8, seed)).pixels

    state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(batch, range(4)))
    assert all(torch.equal(together[seed], batch(seed)) for seed in range(4))
    assert torch.equal(torch.get_rng_state(), state)


def borrow():
    with borrowed_generators() as seed:
        seed(0)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_worker_forked_while_another_thread_borrows_can_borrow_too():
    borrowed, done = threading.Event(), threading.Event()

    def hold():
        with borrowed_generators():
            borrowed.set()
            done.wait()

    holder, worker = threading.Thread(target=hold), multiprocessing.get_context("fork").Process(target=borrow)
    holder.start()
    borrowed.wait()
    worker.start()
    done.set()
    holder.join()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0
