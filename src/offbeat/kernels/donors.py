"""For each group of columns, the neighbour that best supplies what a row should have there."""

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.kernels import kernel


@kernel
def find_donors(x: Floats, rows: Floats, found: Ints, group: Ints, voters: int, donor: Ints, gain: Floats) -> None:
    """Among the neighbours `found[i]`, take the `voters` nearest when group g is left out of the distance.

    `donor[i, g]` is the one of them whose values in g are most typical of the others, and `gain[i, g]`
    is how much nearer, squared, the voters are than the nearest neighbours with all columns counted.
    """
    k, d, groups = found.shape[1], x.shape[1], donor.shape[1]
    voters = min(voters, k)
    share, total = np.empty((k, groups)), np.empty(k)
    nearest, rest = np.empty((groups, voters), np.int64), np.empty(voters)
    mean, stray = np.empty(d), np.empty((voters, groups))
    for i in range(len(x)):
        for a in range(k):
            total[a] = 0
            for g in range(groups):
                share[a, g] = 0
            for j in range(d):
                square = (x[i, j] - rows[found[i, a], j]) ** 2
                share[a, group[j]] += square
                total[a] += square
        for g in range(groups):
            for a in range(k):
                without, at = total[a] - share[a, g], min(a, voters)
                while at and rest[at - 1] > without:
                    if at < voters:
                        rest[at], nearest[g, at] = rest[at - 1], nearest[g, at - 1]
                    at -= 1
                if at < voters:
                    rest[at], nearest[g, at] = without, found[i, a]
            gain[i, g] = 0
            for a in range(voters):
                gain[i, g] += total[a] - rest[a]
                stray[a, g] = 0
        for j in range(d):
            mean[j] = 0
            for a in range(voters):
                mean[j] += rows[nearest[group[j], a], j] / voters
            for a in range(voters):
                stray[a, group[j]] += (rows[nearest[group[j], a], j] - mean[j]) ** 2
        for g in range(groups):
            best = 0
            for a in range(voters):
                if stray[a, g] < stray[best, g] * (1 - 1e-9):
                    best = a
            donor[i, g] = nearest[g, best]
