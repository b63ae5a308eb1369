"""The CUDA kernels against the emulators. `--rnn-grid` and the other `--rnn-` options choose other cases."""

import pytest

import rnnverify as rv


@rv.parametrize("smoke", candidate="cuda-host")
def test_cuda_host(case):
    rv.assert_correct("cuda-host", case)


# All of `standard`, in every type, is for `make verify`.
@rv.parametrize([case for case in rv.fit("standard", "cuda-host").cases if case.cost < 0.003])
def test_cuda_host_on_the_small_cases_of_standard(case):
    rv.assert_correct("cuda-host", case)


if rv.cuda.is_available():

    @pytest.mark.gpu
    @rv.parametrize("standard", candidate="cuda")
    def test_cuda(case):
        rv.assert_correct("cuda", case)

else:

    @pytest.mark.gpu
    def test_cuda():
        pytest.skip("needs an NVIDIA GPU")
