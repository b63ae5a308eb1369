"""A few cases through every kernel, as a program for compute-sanitizer."""

import rnnverify as rv
from tests.cuda import agreement

LENGTHS = [3, 0, 4, 1, 4, 2, 2]


def main():
    items = [agreement.random_item(seed) for seed in range(40)]
    for result, item in zip(rv.cuda.run_many(items), items, strict=True):
        agreement.assert_agrees(result, item)
        agreement.check(agreement.forced("stepwise"), item)
    for strategy in ("alone", "cluster", "mailbox"):
        for cell, dtype, copies in (("lstm", "float32", 1), ("gru", "float64", 30), ("tanh", "float16", 30)):
            options = {"hidden_size": 37, "num_layers": 2, "bidirectional": True, "dropout": 0.25}
            network = rv.Network(cell, input_size=5, **options)
            agreement.check(agreement.forced(strategy), agreement.make_item(network, dtype, LENGTHS * copies))

    from rnnverify.cuda.kernels.gpu_primitives import cuda

    item = agreement.make_item(network, "float16", LENGTHS, "batch_major")
    agreement.run(rv.cuda, agreement.moved(item, cuda.to_device))
    print("agrees")


if __name__ == "__main__":
    main()
