"""A k-d tree with leaves of 32 points, and its exact nearest-neighbour search.

Node 1 is the root and node i has children 2i and 2i + 1. A node that covers the leaves
[first, last) gives [first, (first + last) // 2) to its left child, so every leaf but the last is full.
"""

import numpy as np

from offbeat.arrays import Floats, Ints, Singles
from offbeat.kernels import kernel
from offbeat.kernels.simd import (
    AT_ONCE,
    LANES,
    ROOMY,
    at_most,
    first_set,
    load,
    maximum,
    minimum,
    multiply_add,
    shift_in,
    splat,
    store,
    subtract,
)

ROUNDING = 2.0**-24  # of single precision
PENDING = 8 * LANES  # candidates that a query may collect before they are measured exactly
CHUNK = 16  # axes summed between two chances to abandon a leaf


@kernel
def project(x: Floats, centre: Floats, axes: Floats, scale: float, out: Singles) -> None:
    """Set `out` to `(x - centre) @ axes * scale`, or to `(x - centre) * scale` if `axes` is empty."""
    d = x.shape[1]
    centred = np.empty(d)
    for i in range(len(x)):
        for j in range(d):
            centred[j] = min(max((x[i, j] - centre[j]) * scale, -1e15), 1e15)
        for a in range(d):
            value = centred[a]
            if len(axes):
                value = 0.0
                for j in range(d):
                    value += centred[j] * axes[a, j]
            out[i, a] = value


@kernel
def build(points: Singles, order: Ints, axis: Ints, cut: Singles, boxes: Singles, tiles: Singles) -> None:
    """Permute `order` into leaf order, and fill each node's split and box and each leaf's tile."""
    n, d = points.shape
    firsts, lasts = np.empty(len(axis), np.int64), np.empty(len(axis), np.int64)
    for node in range(len(axis)):
        firsts[node] = lasts[node] = 0
    lasts[1] = len(tiles)
    keys = np.empty(n, np.float32)
    sums, changes = np.empty(d, np.float32), np.empty(d, np.float32)
    for node in range(1, len(axis)):
        first, last = firsts[node], lasts[node]
        if last - first < 2:
            continue
        middle = (first + last) // 2
        firsts[2 * node], lasts[2 * node] = first, middle
        firsts[2 * node + 1], lasts[2 * node + 1] = middle, last
        low, high, target = first * LANES, min(last * LANES, n) - 1, middle * LANES

        # Split the axis along which a sample of the points differs most, and most often: a median cut
        # achieves nothing where a few far points stand beside a mass of equal ones.
        for j in range(d):
            sums[j] = changes[j] = 0
        stride = max(1, (high - low) // 48)
        for i in range(low + stride, high + 1, stride):
            one, other = order[i], order[low + (i - low) * 7 % (high - low + 1)]
            for j in range(d):
                step = abs(points[one, j] - points[other, j])
                sums[j] += np.sqrt(step)
                changes[j] += np.float32(step > 0)
        widest = -1.0
        for j in range(d):
            if sums[j] * changes[j] > widest:
                widest, axis[node] = sums[j] * changes[j], j
        for i in range(low, high + 1):
            keys[i] = points[order[i], axis[node]]

        while low < high:  # quickselect, with partitions that need no branch
            a, b, c = keys[low], keys[(low + high) // 2], keys[high]
            pivot = max(min(a, b), min(max(a, b), c))
            edge = low
            for or_equal in range(2):
                limit = np.nextafter(pivot, np.float32(np.inf)) if or_equal else pivot
                for i in range(edge, high + 1):
                    key, row = keys[i], order[i]
                    keys[i], order[i] = keys[edge], order[edge]
                    keys[edge], order[edge] = key, row
                    edge += key < limit
                if edge > low:
                    break
            if target >= edge:
                low = edge
            elif limit > pivot:
                break
            else:
                high = edge - 1
        cut[node] = keys[target]

    for node in range(len(axis) - 1, 0, -1):
        first, last = firsts[node], lasts[node]
        if last - first == 1:
            for lane in range(LANES):
                row = order[min(first * LANES + lane, n - 1)]
                for j in range(d):
                    tiles[first, j, lane] = points[row, j]
            for j in range(boxes.shape[1]):
                least = most = tiles[first, j, 0]
                for lane in range(LANES):
                    least, most = min(least, tiles[first, j, lane]), max(most, tiles[first, j, lane])
                boxes[node, j, 0], boxes[node, j, 1] = least, most
        elif last > first:
            for j in range(boxes.shape[1]):
                boxes[node, j, 0] = min(boxes[2 * node, j, 0], boxes[2 * node + 1, j, 0])
                boxes[node, j, 1] = max(boxes[2 * node, j, 1], boxes[2 * node + 1, j, 1])


@kernel
def group_by_leaf(points: Singles, axis: Ints, cut: Singles, leaves: int, home: Ints, order: Ints) -> None:
    """Set `home` to the leaf that each point falls in, and `order` to the points sorted by it."""
    starts = np.empty(leaves + 1, np.int64)
    for leaf in range(leaves + 1):
        starts[leaf] = 0
    for i in range(len(points)):
        node, first, last = 1, 0, leaves
        while last - first > 1:
            right = points[i, axis[node]] >= cut[node]
            middle = (first + last) >> 1
            first += (middle - first) * right
            last = middle + (last - middle) * right
            node = 2 * node + right
        home[i] = first
        starts[first + 1] += 1
    for leaf in range(leaves):
        starts[leaf + 1] += starts[leaf]
    for i in range(len(points)):
        order[starts[home[i]]] = i
        starts[home[i]] += 1


@kernel
def search(
    queries: Floats,
    points: Singles,
    home: Ints,
    rows: Floats,
    ids: Ints,
    axis: Ints,
    cut: Singles,
    boxes: Singles,
    tiles: Singles,
    distances: Floats,
    found: Ints,
) -> None:
    """Find the nearest `rows` to each query; equal distances go to the lower id.

    32 neighbouring queries walk the tree together, so that a leaf is fetched once for all of them.
    Single precision (`points`, `tiles`) only rules rows out, with a margin for its rounding; what is
    left is measured and ranked in double precision (`queries`, `rows`).
    """
    d, k, boxed = queries.shape[1], found.shape[1], boxes.shape[1]
    width = (k + LANES - 1) // LANES * LANES
    margin = 1 + 2 * (d + 8) * ROUNDING
    across = np.empty((boxed, LANES), np.float32)  # the packet, one query in each lane
    homes = np.empty(LANES, np.float32)
    slack = np.empty(LANES, np.float32)
    bound = np.empty(LANES, np.float32)  # no row further than this, squared, can be a neighbour
    best = np.empty((LANES, width), np.float32)  # the smallest squared distances so far, sorted
    waiting = np.empty(LANES, np.int64)
    ranked = np.empty(LANES, np.int64)
    pending_row = np.empty((LANES, PENDING), np.int64)
    pending_distance = np.empty((LANES, PENDING), np.float32)
    sums = np.empty((4, LANES), np.float32)
    lanes = np.empty(LANES + 3, np.int64)
    stack = np.empty((LANES + 64, 4), np.int64)  # node, first leaf, last leaf, mask of queries
    zero = splat(0)

    for start in range(0, len(queries), LANES):
        size = min(LANES, len(queries) - start)
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 1, 0, len(tiles), (1 << size) - 1
        top = 1
        for lane in range(LANES):
            q = start + min(lane, size - 1)
            for j in range(boxed):
                across[j, lane] = points[q, j]
            norm = np.float32(0)
            for j in range(d):
                norm += points[q, j] * points[q, j]
            slack[lane] = 6 * ROUNDING * np.sqrt(norm) + 1e-17 if norm < 1e29 else np.inf
            homes[lane], bound[lane], waiting[lane], ranked[lane] = home[q], np.inf, 0, 0
            for at in range(0, width, LANES):
                store(best, lane * width + at, splat(np.inf))
            if lane < size:  # each query starts in its own leaf, marked as node 0
                if top == 1 or stack[top - 1, 1] != home[q]:
                    stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = 0, home[q], home[q] + 1, 0
                    top += 1
                stack[top - 1, 3] |= 1 << lane

        crowded = 0  # queries whose pending candidates must be measured now
        while top or crowded:
            while crowded:
                lane = first_set(crowded)
                crowded &= crowded - 1
                q, kept = start + lane, 0
                for c in range(waiting[lane]):
                    pending_row[lane, kept] = pending_row[lane, c]
                    kept += pending_distance[lane, c] <= bound[lane]
                for c in range(kept):
                    row, exact = pending_row[lane, c], 0.0
                    for j in range(d):
                        exact += (queries[q, j] - rows[row, j]) ** 2
                    at = ranked[lane]
                    while at and (
                        distances[q, at - 1] > exact or (distances[q, at - 1] == exact and found[q, at - 1] > ids[row])
                    ):
                        if at < k:
                            distances[q, at], found[q, at] = distances[q, at - 1], found[q, at - 1]
                        at -= 1
                    if at < k:
                        distances[q, at], found[q, at] = exact, ids[row]
                    ranked[lane] = min(ranked[lane] + 1, k)
                waiting[lane] = 0
            if not top:
                break

            top -= 1
            node, first, last, mask = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
            if node:
                gap = zero
                for j in range(boxed):
                    at_axis = load(across, j * LANES)
                    inside = minimum(maximum(at_axis, splat(boxes[node, j, 0])), splat(boxes[node, j, 1]))
                    step = subtract(at_axis, inside)
                    gap = multiply_add(step, step, gap)
                mask &= at_most(gap, load(bound, 0))
            if mask and last - first > 1:
                middle = (first + last) >> 1
                right = points[start + first_set(mask), axis[node]] >= cut[node]
                left_at, right_at = top + 1 - right, top + right  # the nearer child is taken first
                stack[left_at, 0], stack[left_at, 1], stack[left_at, 2] = 2 * node, first, middle
                stack[right_at, 0], stack[right_at, 1], stack[right_at, 2] = 2 * node + 1, middle, last
                stack[top, 3] = stack[top + 1, 3] = mask
                top += 2
                continue
            if node:
                mask &= ~(at_most(load(homes, 0), splat(first)) & at_most(splat(first), load(homes, 0)))

            count = 0
            while mask:
                lanes[count] = first_set(mask)
                mask &= mask - 1
                count += 1
            if count:
                lanes[count] = lanes[count + 1] = lanes[count + 2] = lanes[count - 1]
            real = (1 << min(LANES, len(rows) - first * LANES)) - 1
            for group in range(0, count, AT_ONCE):
                l0, l1, l2, l3 = lanes[group], lanes[group + 1], lanes[group + 2], lanes[group + 3]
                q0, q1, q2, q3 = start + l0, start + l1, start + l2, start + l3
                s0 = s1 = s2 = s3 = zero
                hits = 0
                for chunk in range(0, d, CHUNK):
                    for j in range(chunk, min(chunk + CHUNK, d)):
                        tile, u = load(tiles, (first * d + j) * LANES), np.uint64(j)
                        t0 = subtract(tile, splat(points[q0, u]))
                        t1 = subtract(tile, splat(points[q1, u]))
                        s0, s1 = multiply_add(t0, t0, s0), multiply_add(t1, t1, s1)
                        if ROOMY:
                            t2 = subtract(tile, splat(points[q2, u]))
                            t3 = subtract(tile, splat(points[q3, u]))
                            s2, s3 = multiply_add(t2, t2, s2), multiply_add(t3, t3, s3)
                    hits = at_most(s0, splat(bound[l0])) | at_most(s1, splat(bound[l1]))
                    if ROOMY:
                        hits |= at_most(s2, splat(bound[l2])) | at_most(s3, splat(bound[l3]))
                    if not hits:
                        break
                if not hits:
                    continue
                store(sums, 0, s0)
                store(sums, LANES, s1)
                store(sums, 2 * LANES, s2)
                store(sums, 3 * LANES, s3)
                for member in range(min(AT_ONCE, count - group)):
                    lane = lanes[group + member]
                    hits = at_most(load(sums, member * LANES), splat(bound[lane])) & real
                    if not hits:
                        continue
                    held, rest = load(best, lane * width), hits
                    while rest:  # insert into the sorted `best` without a branch
                        new = splat(sums[member, first_set(rest)])
                        rest &= rest - 1
                        if width > LANES:
                            store(best, lane * width, held)
                            for at in range((lane + 1) * width - LANES, lane * width, -LANES):
                                store(best, at, minimum(load(best, at), maximum(new, load(best, at - 1))))
                        held = minimum(held, maximum(new, shift_in(held, 0)))
                    store(best, lane * width, held)
                    bound[lane] = (np.sqrt(best[lane, k - 1]) * margin + slack[lane]) ** 2
                    hits &= at_most(load(sums, member * LANES), splat(bound[lane]))
                    at = waiting[lane]
                    while hits:
                        hit = first_set(hits)
                        hits &= hits - 1
                        pending_row[lane, at], pending_distance[lane, at] = (
                            first * LANES + hit,
                            sums[member, hit],
                        )
                        at += 1
                    waiting[lane] = at
                    crowded |= (at > PENDING - LANES) << lane
            if not top:
                crowded = (1 << size) - 1

        for lane in range(size):
            for j in range(k):
                distances[start + lane, j] = np.sqrt(distances[start + lane, j])
