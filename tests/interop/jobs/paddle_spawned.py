"""Two ranks that train, each by itself, until the file `finish` appears."""

import os
import time

import paddle


def train():
    model = paddle.nn.Linear(2, 5)
    optimizer = paddle.optimizer.SGD(parameters=model.parameters())
    while not os.path.exists("finish"):
        model(paddle.ones([3, 2])).sum().backward()
        optimizer.step()
        time.sleep(0.01)


if __name__ == "__main__":
    paddle.distributed.spawn(train, nprocs=2, backend="gloo", start_method="fork")
