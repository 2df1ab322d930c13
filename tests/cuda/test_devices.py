import sys

import numpy as np
import pytest

import abi_fast as abi
from abi_fast.backends import Call, backend_for


@pytest.fixture
def set_device():
    yield abi.set_device
    abi.set_device(None)


def test_without_cupy_cuda_is_refused_and_auto_takes_the_cpu(monkeypatch, set_device, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    for call in set_device, lambda device: abi.models.two_moons().simulate(1, device=device):
        with pytest.raises(ValueError, match="device='cuda' cannot be used: CuPy"):
            call("cuda")
    set_device("auto")
    abi.show_config()
    assert "device: cpu, by set_device('auto')" in capsys.readouterr().out


def test_cupy_without_a_gpu_is_refused_with_its_reason(has_gpu):
    if has_gpu:
        pytest.skip("there is a GPU")
    with pytest.raises(ValueError, match=r"CuPy sees no GPU \(cudaError"):
        abi.Flow(1, device="cuda")
    assert backend_for("auto").name == "cpu"


@pytest.mark.parametrize("device", ["gpu", "cuda:0", 0, ""])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(ValueError, match="device must be 'cpu', 'cuda' or 'auto'"):
        abi.Flow(1).sample(device=device)


@pytest.mark.cuda
def test_a_calls_device_outranks_the_default_which_outranks_the_data(cupy, set_device, capsys):
    on_gpu = cupy.zeros(1)
    found = [backend_for(None, data).name for data in (np.zeros(1), on_gpu, {"x": on_gpu})]
    assert found == ["cpu", "cuda", "cuda"]
    set_device("cpu")
    assert (backend_for(None, on_gpu).name, backend_for("CUDA").name) == ("cpu", "cuda")
    set_device("auto")
    abi.show_config()
    assert "device: cuda, by set_device('auto')" in capsys.readouterr().out


@pytest.mark.cuda
def test_a_host_array_never_reaches_a_kernel(gpu):
    with pytest.raises(TypeError, match="takes CuPy arrays"):
        gpu.launch(Call("flow_scratch", 1, plan=np.zeros(9, np.int32), sizes=None))
