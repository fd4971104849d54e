"""The target CUSTOM_DEVICE, with the made-up accelerator of vendor_collector.c.

python examples/paddle_vendor.py build/examples/libacme.so
"""

import ctypes
import sys

import paddle

import profd.compat.paddle as profiler

acme = ctypes.CDLL(sys.argv[1])
acme.acme_launch.argtypes, acme.acme_launch.restype = [ctypes.c_double], ctypes.c_double
acme.acme_start()


class OnAcme(paddle.nn.Layer):
    def forward(self, inputs):
        return inputs * acme.acme_launch(1)


layer = OnAcme()
targets = [profiler.ProfilerTarget.CPU, profiler.ProfilerTarget.CUSTOM_DEVICE]
with profiler.Profiler(targets=targets, custom_device_types=["acme"], scheduler=(1, 4)) as prof:
    for _ in range(5):
        layer(paddle.ones([4]))
        prof.step()
prof.summary()
