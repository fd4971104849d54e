"""Paddle's profiler, on profd: only the import differs.

python examples/paddle_profiler.py
"""

import paddle

import profd.compat.paddle as profiler  # in place of: import paddle.profiler as profiler

model = paddle.nn.Sequential(paddle.nn.Linear(64, 256), paddle.nn.ReLU(), paddle.nn.Linear(256, 1))
optimizer = paddle.optimizer.Adam(parameters=model.parameters())
data = paddle.io.TensorDataset([paddle.randn([640, 64]), paddle.randn([640, 1])])

with profiler.Profiler(
    scheduler=(5, 10), on_trace_ready=profiler.export_chrome_tracing("paddle-log")
) as prof:
    for step, (inputs, targets) in enumerate(paddle.io.DataLoader(data, batch_size=32), 1):
        with profiler.RecordEvent("loss"):
            loss = paddle.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        prof.step(num_samples=len(inputs))
        if step % 10 == 0:
            print(f"step {step}:{prof.step_info()}")
prof.summary(op_detail=False)
