"""Runs each case in a step of its own, and prints the step's number with what FlopCounterMode counts for it.

The operators that need a GPU run on meta tensors, so PyTorch still records their real arguments.
"""

import json

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import profd

aten = torch.ops.aten


def train(model, *inputs):
    output = model(*inputs)
    (output[0] if isinstance(output, tuple) else output).float().sum().backward()


def ones(*sizes, **options):
    return torch.ones(*sizes, **options).requires_grad_()


def on_meta(*sizes, dtype=torch.bfloat16):
    return torch.empty(*sizes, dtype=dtype, device="meta")


def transformer():
    train(nn.Transformer(32, 4, 1, 1, 64, dropout=0.0, batch_first=True), ones(2, 12, 32), ones(2, 9, 32))


def under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        train(nn.Sequential(nn.Linear(16, 24), nn.GELU(), nn.LayerNorm(24), nn.Linear(24, 8)), ones(3, 5, 16))


def convolutions():
    layers = [
        nn.Conv2d(3, 8, 7, stride=2, padding=3),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Conv2d(8, 6, (3, 1), stride=(1, 2), dilation=2),
        nn.ConvTranspose2d(6, 4, 3, stride=2, padding=1, output_padding=1),
    ]
    train(nn.Sequential(*layers), torch.ones(2, 3, 21, 18))
    train(nn.Conv1d(4, 6, 5, padding="same"), ones(2, 4, 17))
    train(nn.Conv3d(2, 3, 2), ones(1, 2, 5, 6, 7))


def grouped_convolution():
    nn.Conv2d(8, 8, 3, groups=4)(torch.ones(2, 8, 9, 9))


def grouped_convolution_trained():
    train(nn.Conv2d(8, 8, 3, groups=4), ones(2, 8, 9, 9))


def attention(causal=False):
    def attend(*tensors):
        return functional.scaled_dot_product_attention(*tensors, is_causal=causal, enable_gqa=True)

    train(attend, ones(2, 8, 16, 8), ones(2, 2, 16, 8), ones(2, 2, 16, 8))


def math_attention():
    with sdpa_kernel(SDPBackend.MATH):
        attention(causal=True)


def gpu_attention(causal=False):
    query, key, value = (on_meta(2, 4, 64, 16).requires_grad_() for _ in range(3))
    train(aten._scaled_dot_product_flash_attention, query, key, value, 0.0, causal)
    train(aten._scaled_dot_product_efficient_attention, query, key, value, None, True, 0.0, causal)
    train(aten._scaled_dot_product_cudnn_attention, query, key, value, None, True, 0.0, causal)


def inner_attention(causal=False):
    query, key, value = (on_meta(2, 64, 4, 16).requires_grad_() for _ in range(3))
    train(aten._flash_attention_forward, query, key, value, None, None, 64, 64, 0.0, causal, False)


def newest_queries():
    """They see all earlier keys. FlopCounterMode takes this operator's lengths for its heads."""
    query, key, from_last = on_meta(1, 8, 4, 16), on_meta(1, 64, 4, 16), 2
    aten._efficient_attention_forward(query, key, key, None, None, None, None, None, 0.0, from_last)


def packed_attention():
    tokens, ends = on_meta(3 * 32, 4, 16), on_meta(4, dtype=torch.int32)
    aten._flash_attention_forward(tokens, tokens, tokens, ends, ends, 32, 32, 0.0, False, False)


def sliding_window():
    tokens = on_meta(1, 64, 4, 16)
    aten._flash_attention_forward(
        tokens, tokens, tokens, None, None, 64, 64, 0.0, True, False, window_size_left=16, window_size_right=0
    )


def fp8_product():
    left, right = on_meta(32, 64, dtype=torch.float8_e4m3fn), on_meta(48, 64, dtype=torch.float8_e4m3fn)
    scale = on_meta((), dtype=torch.float32)
    torch._scaled_mm(left, right.T, scale, scale, out_dtype=torch.bfloat16)


def grouped_products():
    offsets = on_meta(4, dtype=torch.int32)
    torch._grouped_mm(on_meta(64, 32), on_meta(4, 32, 16), offsets)
    torch._grouped_mm(on_meta(32, 64), on_meta(64, 16), offsets)
    torch._grouped_mm(on_meta(4, 16, 32), on_meta(32, 64), offsets)


def elements():
    """A column times a row, a sum in place, a cast and a norm."""
    product = torch.ones(50, 1) * torch.ones(1, 70)
    product += product
    functional.layer_norm(product.half(), [70])


CASES = {
    case.__name__: case
    for case in (
        transformer,
        under_autocast,
        convolutions,
        grouped_convolution,
        grouped_convolution_trained,
        attention,
        math_attention,
        gpu_attention,
        inner_attention,
        packed_attention,
        newest_queries,
        sliding_window,
        fp8_product,
        grouped_products,
        elements,
    )
}
for each in attention, gpu_attention, inner_attention:
    CASES[f"causal_{each.__name__}"] = lambda each=each: each(causal=True)

torch.set_num_threads(1)
counts = {}
for name, case in CASES.items():
    try:
        with FlopCounterMode(display=False) as counter:
            if case is not newest_queries:
                case()
        profd.step()
        counts[name] = {"step": profd.current_step(), "flops": counter.get_total_flops()}
        case()
    except Exception as error:  # an older PyTorch lacks some of these operators
        counts[name] = {"error": repr(error)}
    profd.step()
print(json.dumps(counts))
