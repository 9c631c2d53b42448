"""Georgiou's Sections 5.3 and 5.4 word for word: one window and one filter at a time, in NumPy.

A filter or window is (C, 2, k, k). Nothing here shares code with the layers.
"""

import math

import numpy as np


def rotate(field, angle, support):
    """Steps C2 and C3: turns the vectors, then the grid by bilinear interpolation."""
    cos, sin = math.cos(angle), math.sin(angle)
    x, y = field[:, 0] * support, field[:, 1] * support
    vectors = np.stack([cos * x - sin * y, sin * x + cos * y], axis=1)
    size = len(support)
    centre = (size - 1) / 2
    turned = np.zeros_like(field)
    for row, column in np.argwhere(support):
        u = centre + cos * (column - centre) + sin * (row - centre)
        v = centre - sin * (column - centre) + cos * (row - centre)
        for i in (math.floor(v), math.floor(v) + 1):
            for j in (math.floor(u), math.floor(u) + 1):
                if 0 <= i < size and 0 <= j < size:
                    share = (1 - abs(v - i)) * (1 - abs(u - j))
                    turned[..., row, column] += share * vectors[..., i, j]
    return turned


def conv0(w, o):
    return (w * o).sum()


def conv2(w, o):
    return (w[:, 0] * o[:, 1] - w[:, 1] * o[:, 0]).sum()


def perpendicular(field):
    return np.stack([-field[:, 1], field[:, 0]], axis=1)


def clifford_site(window, turned, grad, correction, max_angle, threshold, rectify):
    """The output vector, and the gradients of the window and of each turned filter."""
    bins = len(turned)
    step = 2 * math.pi / bins
    d_turned = np.zeros_like(turned)
    probe = max(range(0, bins, bins // 4), key=lambda b: conv0(turned[b], window))
    c0, c2 = conv0(turned[probe], window), conv2(turned[probe], window)
    residual = math.atan2(c2, c0)  # 5.1
    if abs(residual) > max_angle or (abs(c0) < threshold and abs(c2) < threshold):
        return np.zeros(2), np.zeros_like(window), d_turned
    phi = probe * step + residual
    nearest = round(phi / step)
    epsilon = phi - nearest * step
    before, b, after = ((nearest + i) % bins for i in (-1, 0, 1))
    by_phi = (turned[after] - turned[before]) / (2 * step)  # 5.9
    if correction == "cosine":
        shares = {b: 1 / math.cos(epsilon)}  # 5.5
        by_phi = by_phi / math.cos(epsilon)
    else:
        shares = {b: 1, after: epsilon / (2 * step), before: -epsilon / (2 * step)}  # 5.6
    w_phi = sum(share * turned[i] for i, share in shares.items())
    length = conv0(w_phi, window)  # C4
    if rectify and length < 0:
        return np.zeros(2), np.zeros_like(window), d_turned
    along, across = np.array([[math.cos(phi), math.sin(phi)], [-math.sin(phi), math.cos(phi)]])

    d_length = grad @ along
    d_w_phi = d_length * window
    d_phi = length * (grad @ across) + (d_w_phi * by_phi).sum()  # 5.8
    d_c0, d_c2 = -d_phi * c2 / (c0**2 + c2**2), d_phi * c0 / (c0**2 + c2**2)  # 5.10
    for i, share in shares.items():
        d_turned[i] += share * d_w_phi
    d_turned[probe] += d_c0 * window - d_c2 * perpendicular(window)
    d_window = d_length * w_phi + d_c0 * turned[probe] + d_c2 * perpendicular(turned[probe])
    return length * along, d_window, d_turned  # C5


def clifford_layer(x, weight, grad, support, padding, bins, **settings):
    """The output, and the gradients of x and of the weight."""
    size = len(support)
    angles = 2 * math.pi * np.arange(bins) / bins
    turned = np.array([[rotate(w, angle, support) for angle in angles] for w in weight])
    x = np.pad(x, [(0, 0)] * 3 + [(padding, padding)] * 2)
    out, d_x, d_turned = np.zeros_like(grad), np.zeros_like(x), np.zeros_like(turned)
    for n, c, i, j in np.ndindex(*grad[:, :, 0].shape):
        window = np.s_[n, :, :, i : i + size, j : j + size]
        site = clifford_site(x[window], turned[c], grad[n, c, :, i, j], **settings)
        out[n, c, :, i, j] = site[0]
        d_x[window] += site[1]
        d_turned[c] += site[2]
    d_weight = [  # 5.8
        sum(rotate(d, -angle, support) for d, angle in zip(ds, angles, strict=True))
        for ds in d_turned
    ]
    inside = slice(padding, -padding or None)
    return out, d_x[..., inside, inside], np.array(d_weight)
