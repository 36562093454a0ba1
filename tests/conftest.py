from tests import emulator

# Before anndata or Dask can import the real CuPy.
EMULATED = emulator.install()

import numpy as np  # noqa: E402
import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

import glp_gpu as glp  # noqa: E402
from tests.support import SHARED, read_only  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_report_header():
    return f"CUDA kernels: {'on the CPU emulator' if EMULATED else 'on a GPU'}"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.param


@pytest.fixture
def backend(device):
    return glp.backends.backend_for(device)


@pytest.fixture
def emulated_device(monkeypatch):
    """The emulator's settings and counters."""
    if not EMULATED:
        pytest.skip("inspects the emulator")
    return emulator


@pytest.fixture(scope="session")
def _simulation():
    return glp.simulate(400, 700, seed=1, n_donors=4)


@pytest.fixture
def adata(_simulation):
    """400 cells × 700 genes, with a matrix that cannot be written to."""
    adata = _simulation.copy()
    read_only(adata.X)
    return adata


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """Read a real data set by name, or skip where they are absent."""
    import anndata

    def read(name):
        if not (SHARED / "data").is_dir():
            pytest.skip("the real data sets are not beside the checkout")
        return anndata.read_h5ad(SHARED / "data" / f"{name}.h5ad")

    return read
