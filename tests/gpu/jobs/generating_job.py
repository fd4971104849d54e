"""The loop of transformers' generate() under profd's hooks, for a machine that lacks that library.

Its arguments say after how many tokens each sequence ends.
"""

import sys

import torch

from profd import _native

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LENGTHS = torch.tensor([int(length) for length in sys.argv[1:]], device=DEVICE)


@_native.ending_token
def stopping_criteria(_self, tokens):
    return tokens.shape[1] == LENGTHS


def sample(_model, tokens):
    unfinished = torch.ones_like(LENGTHS, dtype=torch.bool)
    while unfinished.any():
        tokens = torch.cat([tokens, LENGTHS[:, None]], 1)
        unfinished &= ~stopping_criteria(None, tokens)


_native.generating(_native.decoding(sample, False))(None, LENGTHS.new_zeros(len(LENGTHS), 0))
