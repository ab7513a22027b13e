"""Find the pairs of two splits that are worth aligning, one block of pairs at a time."""

import torch
from torch import Tensor
from tqdm import tqdm

_NEIGHBOURS = 8  # of each row of the smaller split. A row of the larger one has one
_CPU_BLOCK, _GPU_BLOCK = 128, 2048  # rows of each split. A CPU's block stays in its cache


def shortlist(first: Tensor, second: Tensor, device: torch.device) -> Tensor:
    """(P, 2) pairs of a row of each split, from the descriptors of the splits. A pair may come twice."""
    if len(first) > len(second):
        return shortlist(second, first, device).flip(1)
    block = _CPU_BLOCK if device.type == "cpu" else _GPU_BLOCK
    few = first.to(device, torch.float32)
    best = few.new_empty((len(few), 0))
    neighbours = torch.empty((len(few), 0), dtype=torch.int64, device=device)
    pairs = []
    for start in tqdm(range(0, len(second), block), "Searching", delay=1, leave=False):
        others = second[start : start + block].to(device, torch.float32)
        rows = torch.arange(start, start + len(others), device=device)
        scores = torch.cat([_scores(some, others) for some in few.split(block)])
        pairs.append(torch.stack([scores.argmax(0), rows], 1))
        best, kept = torch.cat([best, scores], 1).topk(min(_NEIGHBOURS, start + len(others)))
        neighbours = torch.cat([neighbours, rows.expand(len(few), -1)], 1).gather(1, kept)
    rows = torch.arange(len(few), device=device).repeat_interleave(neighbours.shape[1])
    pairs.append(torch.stack([rows, neighbours.flatten()], 1))
    return torch.cat(pairs)


def _scores(first: Tensor, second: Tensor) -> Tensor:
    """(N, M) how well either picture, mirrored or not, fits the best crop of the other."""
    return torch.maximum(_best_fit(first, second), _best_fit(second, first).T)


def _best_fit(wholes: Tensor, parts: Tensor) -> Tensor:
    crops_kept, crops_negated = wholes.flatten(0, 1).chunk(2, 1)
    kept, negated = parts[:, 0].chunk(2, 1)
    fits = (crops_negated @ negated.T).abs_().addmm_(crops_kept, kept.T)  # the better of upright and mirrored
    return fits.view(len(wholes), -1, len(parts)).amax(1)
