"""Break a substitution cipher by relaxation on trigrams (after Peleg and Rosenfeld 1979).

Usage: python cipher.py TRAINING_TEXT OTHER_TEXT, two English texts, plain or gzipped.
"""

import gzip
import re
import sys
from pathlib import Path

import numpy as np

import relaxmpi as rx

SYMBOLS = np.array(list("abcdefghijklmnopqrstuvwxyz "))
SPACE = 26


def read_symbols(path):
    content = gzip.decompress(Path(path).read_bytes()) if str(path).endswith(".gz") else Path(path).read_bytes()
    codes = np.frombuffer(re.sub(rb"[^a-z]+", b" ", content.lower()), np.uint8).astype(int) - ord("a")
    return np.where(codes < 0, SPACE, codes)


def trigrams(text):
    return np.lib.stride_tricks.sliding_window_view(text, 3)


def decipher(secret, training):
    """Nodes are cipher symbols and labels plain ones. Each distinct trigram is a hyperedge, weighted by its count."""
    joint = np.full((27, 27, 27), 0.1)
    np.add.at(joint, tuple(trigrams(training).T), 1)
    joint /= joint.sum()
    single = joint.sum(axis=(1, 2))
    ratios = joint / np.einsum("a,b,c->abc", single, single, single)

    seen = np.bincount(secret, minlength=27)[:, None]
    logs = (seen + 1) * np.log(single) + (len(secret) - seen) * np.log1p(-single)
    logs[np.not_equal.outer(SYMBOLS == " ", SYMBOLS == " ")] = -np.inf  # the space is known
    initial = np.exp(logs - logs.max(axis=1, keepdims=True))

    triples, counts = np.unique(trigrams(secret), axis=0, return_counts=True)
    problem = rx.Problem.from_probabilities(rx.Graph([], 27), initial, hyperedges=[(triples, ratios, counts)])
    return rx.solve(problem, "peleg", max_rounds=50).labels[secret]


def passage(text, start, letters=1000):
    return text[start : start + np.flatnonzero(text[start:] != SPACE)[letters]]


def trial(plain, training, seed=0):
    """The cipher text, its reading, and the share of letters that are right."""
    secret = np.append(np.random.default_rng(seed).permutation(26), SPACE)[plain]
    reading = decipher(secret, training)
    return secret, reading, (reading == plain)[plain != SPACE].mean()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    training, other = map(read_symbols, sys.argv[1:])
    *texts, right = trial(passage(other, len(other) // 2), training)
    print(*("".join(SYMBOLS[text[:100]]) for text in texts), f"{right:.1%} of the letters are right", sep="\n")
