"""The emulator runs correct code correctly, and each of its checks can fail."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.sparse

from tests import emulator
from tests.emulator import KernelError, nvrtc, settings, stats

if not emulator.install():
    pytest.skip("a real GPU is in use", allow_module_level=True)

import anndata
import cupy as cp
import cupyx
import cupyx.scipy.sparse as cupy_sparse
import dask.array as da
import distributed

SOURCE = """
extern "C" __global__ void __launch_bounds__(256) count_above(
    const float* __restrict__ data, const int* __restrict__ indices, long long nnz, int n_columns,
    float threshold, unsigned long long* counts) {
  extern __shared__ unsigned tally[];
  for (int j = threadIdx.x; j < n_columns; j += blockDim.x) {
    tally[j] = 0;
  }
  __syncthreads();  // tally cleared
  const long long first = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  const long long step = (long long)gridDim.x * blockDim.x;
  auto count = [&](float value, int column) {
    if (value > threshold) atomicAdd(&tally[column], 1u);
  };
  for (long long i = first; i < nnz / 4; i += step) {
    const float4 values = __ldg(reinterpret_cast<const float4*>(data) + i);
    const int4 columns = reinterpret_cast<const int4*>(indices)[i];
    count(values.x, columns.x);
    count(values.y, columns.y);
    count(values.z, columns.z);
    count(values.w, columns.w);
  }
  for (long long i = nnz / 4 * 4 + first; i < nnz; i += step) {
    count(data[i], indices[i]);
  }
  __syncthreads();  // tally complete
  for (int j = threadIdx.x; j < n_columns; j += blockDim.x) {
    atomicAdd(&counts[j], (unsigned long long)tally[j]);
  }
}

template <class T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
  for (int offset = 16; offset; offset >>= 1) {
    value += __shfl_down_sync(0xffffffffu, value, offset);
  }
  return value;
}

template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) sum_rows(
    const T* data, const long long* indptr, int n_rows, double* sums) {
  __shared__ double partial[BLOCK / 32];
  for (int row = blockIdx.x; row < n_rows; row += gridDim.x) {
    double sum = 0;
    for (long long i = indptr[row] + threadIdx.x; i < indptr[row + 1]; i += BLOCK) {
      sum += data[i];
    }
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();  // partial written
    if (threadIdx.x < 32) {
      sum = warp_sum(threadIdx.x < BLOCK / 32 ? partial[threadIdx.x] : 0.0);
      if (threadIdx.x == 0) sums[row] = sum;
    }
    __syncthreads();  // partial read
  }
}
"""
SUM_ROWS = "sum_rows<float, 128>"

# The number of entries is no multiple of 4, so the vector loads leave a tail.
_entries = np.zeros(37 * 301, np.float32)
_entries[:6685] = np.random.default_rng(0).uniform(0.01, 1, 6685)
MATRIX = scipy.sparse.csr_matrix(np.random.default_rng(1).permutation(_entries).reshape(37, 301))


def compile_source(source=SOURCE):
    return cp.RawModule(code=source, name_expressions=[SUM_ROWS])


def compile_kernel(parameters, body, preamble=""):
    code = f'{preamble}\nextern "C" __global__ void kernel({parameters}) {{\n{body}\n}}'
    return cp.RawModule(code=code).get_function("kernel")


def check_counts(module, grid=3, block=256, shared_mem=4 * MATRIX.shape[1], **overrides):
    arguments = {
        "data": cp.asarray(MATRIX.data),
        "indices": cp.asarray(MATRIX.indices),
        "nnz": MATRIX.nnz,
        "n_columns": np.int32(MATRIX.shape[1]),
        "threshold": np.float32(0.5),
        "counts": cp.zeros(MATRIX.shape[1], cp.uint64),
    } | overrides
    kernel = module.get_function("count_above")
    kernel((grid,), (block,), tuple(arguments.values()), shared_mem=shared_mem)
    np.testing.assert_array_equal(arguments["counts"].get(), (MATRIX.toarray() > 0.5).sum(axis=0))


def check_sums(module):
    sums = cp.empty(MATRIX.shape[0])
    indptr = cp.asarray(MATRIX.indptr, cp.int64)
    arguments = (cp.asarray(MATRIX.data), indptr, np.int32(MATRIX.shape[0]), sums)
    module.get_function(SUM_ROWS)((5,), (128,), arguments)
    np.testing.assert_allclose(sums.get(), MATRIX.toarray().sum(axis=1, dtype=float), rtol=1e-13)


@pytest.fixture(params=["forward", "reverse", "shuffled"])
def every_order(request, monkeypatch):
    monkeypatch.setattr(settings, "thread_order", request.param)


# Kernels


@pytest.mark.usefixtures("every_order")
def test_correct_kernels_give_correct_results():
    module = compile_source()
    launches = stats.launches
    check_sums(module)
    check_counts(module)
    check_counts(module, block=50)
    check_counts(module, grid=0)  # CuPy launches one block
    assert stats.launches == launches + 4


def test_launches_from_several_python_threads():
    module = compile_source()
    launches = stats.launches
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda check: check(module), [check_counts, check_sums] * 6))
    assert stats.launches == launches + 12


PLANTED_BUGS = {
    "no barrier after clearing": (
        check_counts,
        ("__syncthreads();  // tally cleared", ""),
        "race|uninitialised",
    ),
    "no barrier before flushing": (
        check_counts,
        ("__syncthreads();  // tally complete", ""),
        "race on shared",
    ),
    "no barrier before reading": (
        check_sums,
        ("__syncthreads();  // partial written", ""),
        "race|uninitialised",
    ),
    "no barrier before reuse": (
        check_sums,
        ("__syncthreads();  // partial read", ""),
        "race on shared",
    ),
    "write past a global array": (
        check_sums,
        ("sums[row] =", "sums[row + 1] ="),
        r"out-of-bounds write.* at kernel\.cu:\d+",
    ),
    "vector read past a global array": (
        check_counts,
        ("i < nnz / 4;", "i < (nnz + 3) / 4;"),
        "out-of-bounds read",
    ),
    "write past dynamic shared memory": (
        check_counts,
        ("tally[j] = 0;", "tally[j + 1] = 0;"),
        "out-of-bounds write",
    ),
    "write before dynamic shared memory": (
        check_counts,
        ("tally[j] = 0;", "tally[j - 1] = 0;"),
        "out-of-bounds write",
    ),
    "write past a static shared array": (
        check_sums,
        ("partial[threadIdx.x / 32] =", "partial[threadIdx.x / 32 + 1] ="),
        "out-of-bounds",
    ),
    "shared memory not cleared": (check_counts, ("tally[j] = 0;", ""), "uninitialised"),
    "plain shared increment": (
        check_counts,
        ("atomicAdd(&tally[column], 1u)", "tally[column]++"),
        "race on shared",
    ),
    "plain global increment": (
        check_counts,
        ("atomicAdd(&counts[j], (unsigned long long)tally[j])", "counts[j] += tally[j]"),
        "race on global",
    ),
    "shuffle by half a warp": (check_sums, ("threadIdx.x < 32", "threadIdx.x < 16"), "deadlock"),
    "barrier in a branch": (
        check_sums,
        ("__syncthreads();  // partial written", "if (threadIdx.x < 64) __syncthreads();"),
        "divergent",
    ),
    "32-bit overflow": (
        check_sums,
        ("double sum = 0;", "double sum = (row * 100000000) * 0.0;"),
        "signed overflow",
    ),
}


@pytest.mark.usefixtures("every_order")
@pytest.mark.parametrize("bug", PLANTED_BUGS)
def test_planted_bug_is_caught(bug):
    check, (correct, wrong), message = PLANTED_BUGS[bug]
    assert SOURCE.count(correct) == 1
    with pytest.raises(KernelError, match=message):
        check(compile_source(SOURCE.replace(correct, wrong)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": cp.asarray(MATRIX.data)[1:], "nnz": 8}, "misaligned"),
        ({"counts": cp.zeros(300, cp.uint64)}, "out-of-bounds atomic"),
        ({"data": None}, "out-of-bounds read"),
        ({"threshold": 0.5}, "scalar of float32"),
        ({"n_columns": 301}, "scalar of int32"),
        ({"nnz": np.int32(8)}, "scalar of int64"),
        ({"data": MATRIX.data}, "got numpy.ndarray"),
        ({"indices": cp.asarray(MATRIX.indices, cp.int64)}, "array of int32"),
        ({"data": cp.asarray(MATRIX.data)[::2]}, "contiguous"),
        ({"extra": 1}, "takes 6 arguments"),
        ({"block": 512}, "invalid launch"),
        ({"shared_mem": 60000}, "invalid launch"),
        ({"shared_mem": 301}, "out-of-bounds"),
    ],
)
def test_bad_launch_is_caught_and_leaves_the_module_usable(change, message):
    module = compile_source()
    with pytest.raises((TypeError, KernelError), match=message):
        check_counts(module, **change)
    check_counts(module)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out[0] = ends(((const float4*)in)[2]);", "out-of-bounds read"),
        ("((float4*)out)[n / 2] = make_float4(1, 2, 3, 4);", "out-of-bounds write"),
        ("memcpy(out, in + 6, 4 * n);", "out-of-bounds read"),
        ("float local[4] = {}; out[0] = local[n];", "out-of-bounds array index"),
        ("((float*)in)[0] = 1;", "const argument"),
        ("out[0] = 1 / (n - 4);", "division by zero"),
        ("out[0] = int(in[0] + 1e20f);", "cast out of range"),
    ],
)
def test_fault_of_a_single_thread_is_caught(body, message):
    ends = "__device__ float ends(float4 v) { return v.x + v.w; }"
    kernel = compile_kernel("const float* in, float* out, int n", body, ends)
    with pytest.raises(KernelError, match=message):
        kernel((1,), (1,), (cp.zeros(8, cp.float32), cp.zeros(8, cp.float32), np.int32(4)))


WARP_CALLS = """
  __shared__ unsigned char bytes[64];
  const int t = threadIdx.x + 8 * threadIdx.y;
  const int lane = t % 32;
  out += 9 * t;
  out[0] = __shfl_sync(~0u, t, 3, 8);
  out[1] = __shfl_up_sync(~0u, t, 2, 16);
  out[2] = __shfl_xor_sync(~0u, t, 5);
  out[3] = __popc(__ballot_sync(~0u, lane % 3 == 0));
  out[4] = __syncthreads_count(t < 41);
  out[5] = __syncthreads_or(t == 63);
  out[6] = lane < 16 ? __shfl_down_sync(0xffff, t, 1, 16) : __shfl_sync(0xffff0000, t, 31);
  out[7] = __all_sync(~0u, t < 40);
  bytes[t] = t;
  __syncwarp();
  out[8] = bytes[t ^ 1];
"""


@pytest.mark.usefixtures("every_order")
def test_warp_calls():
    out = cp.empty((64, 9), cp.int32)
    compile_kernel("int* out", WARP_CALLS)((1,), (8, 8), (out,))
    t = np.arange(64)
    expected = np.broadcast_arrays(
        t // 8 * 8 + 3,
        np.where(t % 16 >= 2, t - 2, t),
        t ^ 5,
        11,
        41,
        1,
        np.where(t % 32 < 16, t + (t % 32 < 15), t | 31),
        t < 32,
        t ^ 1,
    )
    np.testing.assert_array_equal(out.get().T, expected)
    with pytest.raises(KernelError, match=r"race|uninitialised"):
        compile_kernel("int* out", WARP_CALLS.replace("__syncwarp();", ""))((1,), (8, 8), (out,))


def test_maths_and_optional_bool_pointer():
    body = """
      const int t = threadIdx.x;
      const double nan = __longlong_as_double(0x7ff8000000000000LL);
      const double x = fmin(fmax(t - 500.5, nan), 400.0);
      if (isnan(nan) && (!keep || keep[t])) {
        atomicAdd(total, log1p(fabs(x)) + log(sqrt(max(t, 1) * 1.0)) + floor(min(x, 3.5)));
      }
    """
    kernel = compile_kernel("const bool* keep, double* total", body)
    t = np.arange(1024)
    x = np.minimum(t - 500.5, 400)
    terms = np.log1p(abs(x)) + np.log(np.sqrt(np.maximum(t, 1))) + np.floor(np.minimum(x, 3.5))
    for keep, expected in [(None, terms.sum()), (cp.asarray(t % 3 == 0), terms[::3].sum())]:
        total = cp.zeros(())
        kernel((1,), (1024,), (keep, total))
        assert float(total) == pytest.approx(expected, rel=1e-12)


def test_thread_order_decides_a_race_when_races_are_not_checked(monkeypatch):
    kernel = compile_kernel("int* last", "*last = blockIdx.x * blockDim.x + threadIdx.x;")
    last = cp.empty(1, cp.int32)
    monkeypatch.setattr(settings, "check_races", False)
    for order, expected in [("forward", 127), ("reverse", 0)]:
        monkeypatch.setattr(settings, "thread_order", order)
        kernel((2,), (64,), (last,))
        assert last.tolist() == [expected]


def test_matrix_with_gaps_between_rows_is_checked_to_its_last_item():
    body = "out[threadIdx.x] = matrix[threadIdx.x * 4 + column];"
    kernel = compile_kernel("const double* matrix, long long column, double* out", body)
    matrix, out = cp.arange(12.0).reshape(3, 4)[:, 1:3], cp.empty(3)
    kernel((1,), (3,), (matrix, 1, out))
    assert out.tolist() == [2, 6, 10]
    with pytest.raises(KernelError, match="out-of-bounds read"):
        kernel((1,), (3,), (matrix, 2, out))


def test_race_is_found_in_a_huge_array():
    kernel = compile_kernel("int* out, long long stride", "out[threadIdx.x * stride] = 1;")
    out = cp.zeros(2**27, cp.int32)
    kernel((1,), (32,), (out, 2**22))
    assert int(out[:: 2**22].sum()) == 32
    with pytest.raises(KernelError, match="race on global"):
        kernel((2,), (32,), (out, 2**22))


def test_large_shared_memory_needs_opting_in_and_room_on_the_device(monkeypatch):
    module = compile_source()
    kernel = module.get_function("count_above")
    kernel.max_dynamic_shared_size_bytes = 200_000
    check_counts(module, shared_mem=200_000)
    monkeypatch.setitem(settings.attributes, "MaxSharedMemoryPerBlockOptin", 65536)
    assert cp.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"] == 65536
    with pytest.raises(KernelError, match="invalid launch"):
        check_counts(module, shared_mem=200_000)
    with pytest.raises(KernelError, match="cannot opt in"):
        kernel.max_dynamic_shared_size_bytes = 65537


def test_changed_header_is_recompiled(tmp_path):
    code = '#include "value.cuh"\nextern "C" __global__ void kernel(int* out) { *out = VALUE; }'
    out = cp.empty(1, cp.int32)
    for value in (1, 2):
        (tmp_path / "value.cuh").write_text(f"#define VALUE {value}\n")
        module = cp.RawModule(code=code, options=(f"-I{tmp_path}",))
        module.get_function("kernel")((1,), (1,), (out,))
        assert out.tolist() == [value]


def test_nvrtc_reports_resources():
    kernels = nvrtc.compile_for(SOURCE, 80, name_expressions=[SUM_ROWS])
    assert kernels.keys() == {"count_above", SUM_ROWS}
    record = kernels[SUM_ROWS]
    assert (record.static_shared_bytes, record.max_threads, record.spill_bytes) == (32, 128, 0)
    assert record.registers > 0


def test_what_nvrtc_refuses_does_not_run():
    with pytest.raises(nvrtc.CompileError, match="atomicAdd"):
        compile_kernel("long long* out", "atomicAdd(out, 1LL);")


# Arrays

MIX_UPS = [
    lambda device: np.asarray(device),
    lambda device: np.sqrt(device),
    lambda device: np.sum(device),
    lambda device, host: device + host,
    lambda device, host: host + device,
    lambda device, host: device.__iadd__(host),
    lambda host: cp.sqrt(host),
    lambda: cp.sqrt([1.0]),
    lambda device: cp.isin(device, [1.0]),
    lambda device, host: cp.where(device > 1, host, device),
    lambda device, host: cp.concatenate([device, host]),
    lambda device, host: host[device.astype(int)],
    lambda device, host: device.__setitem__(slice(None), host),
    lambda device: range(device.argmax()),
    lambda device: cp.zeros(device.argmax()),
    lambda device: scipy.sparse.csr_array(device.reshape(2, 2)),
    lambda host: cupy_sparse.csr_matrix(host.reshape(2, 2)),
]
NOT_PORTABLE = [
    lambda device: cp.lexsort((device, device)),
    lambda device: cp.argsort(device, stable=True),
    lambda device: cp.sort(device, kind="quicksort"),
    lambda device: cp.sum(device, where=device > 1),
    lambda device: device.max(initial=0),
    lambda device: cp.add(device, 1, where=device > 1),
    lambda device: cp.add.at(device.astype(cp.int16), 0, 1),
    lambda device: device.__setitem__(cp.zeros(4, int), device),
    lambda device: device[cp.asarray([9])],
    lambda: cp.maximum.reduceat,
    lambda: cp.vecdot,
    lambda: cp.errstate,
    lambda: cp.asarray(["a"]),
    lambda: cupy_sparse.csr_matrix(MATRIX.astype(np.int32)),
]


@pytest.mark.parametrize("misuse", MIX_UPS + NOT_PORTABLE)
def test_misuse_raises(misuse):
    operands = {"host": np.arange(4.0), "device": cp.arange(4.0)}
    arguments = [operands[name] for name in inspect.signature(misuse).parameters]
    with pytest.raises((TypeError, ValueError, AttributeError, IndexError)):
        misuse(*arguments)


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, a: (np.float32(2) * a - a.mean()) / xp.sqrt(a.sum(axis=0)),
        lambda xp, a: xp.where(~(a > 2), -a, abs(a)),
        lambda xp, a: xp.take_along_axis(a, xp.argsort(a, axis=1), axis=1),
        lambda xp, a: xp.lexsort(a),
        lambda xp, a: xp.full_like(a, 2) @ xp.ones_like(a).T,
        lambda xp, a: xp.flip(xp.tile(a, (2, 1)), axis=1).swapaxes(0, 1),
        lambda xp, a: xp.append(xp.take(a, xp.argmin(a, axis=1)), xp.rint(a / 3)),
        lambda xp, a: xp.outer(a[0], a[1]).dot(xp.round(a[0] / 3, 1)),
        lambda xp, a: xp.count_nonzero(xp.isin(a, a[0]), axis=1),
        lambda xp, a: xp.nan_to_num(xp.broadcast_to(a[0], (2, 3)), nan=1.0).view(xp.int64),
        lambda xp, a: xp.concatenate([xp.matmul(a, a.T), xp.cumsum(a, axis=1)], axis=1),
    ],
)
def test_array_code_matches_numpy_without_synchronising(compute):
    host = np.array([[3.0, 1, 2], [1, 5, 4]])
    syncs = stats.syncs
    result = compute(cp, cp.asarray(host))
    assert stats.syncs == syncs
    np.testing.assert_array_equal(result.get(), compute(np, host), strict=True)


@pytest.mark.parametrize(
    "wait",
    [
        lambda a: a.get(),
        lambda a: a.tolist(),
        lambda a: float(a.sum()),
        lambda a: bool(a.any()),
        lambda a: a[a > 1],
        lambda a: a.__setitem__(a > 1, 0),
        lambda a: cp.flatnonzero(a),
        lambda a: cp.where(a > 1),
        lambda a: cp.repeat(a, a),
        lambda a: a.device.synchronize(),
        lambda a: cp.cuda.get_current_stream().synchronize(),
    ],
)
def test_synchronisation_is_counted(wait):
    syncs = stats.syncs
    wait(cp.arange(4))
    assert stats.syncs == syncs + 1


def test_scatter_applies_repeated_indices():
    indices, values = cp.asarray([0, 0, 2]), cp.asarray([1.0, 2, 3])
    for ufunc, expected in [(cp.add, [4, 1, 4]), (cp.maximum, [2, 1, 3]), (cp.minimum, [1, 1, 1])]:
        target = cp.ones(3)
        ufunc.at(target, indices, values)
        assert target.tolist() == expected


def test_copies_and_layouts_follow_cupy():
    host = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    device = cp.asarray(host)
    host[:] = -1
    assert float(device.min()) == 0
    assert cp.asarray(device) is device
    assert device.flags.f_contiguous
    assert device.astype(cp.float32).flags.f_contiguous
    assert (device + 1).flags.c_contiguous
    assert device[:, cp.asarray([2, 0])].flags.c_contiguous
    assert np.isnan(cp.empty_like(device).get()).all()


def test_sparse_index_types_follow_cupy():
    indices, indptr = cp.asarray(MATRIX.indices, cp.int64), cp.asarray(MATRIX.indptr, cp.int64)
    parts = (cp.asarray(MATRIX.data), indices, indptr)
    assert cupy_sparse.csr_matrix(parts, shape=MATRIX.shape).indptr.dtype == np.int32
    wide = cupy_sparse.csr_array(parts, shape=MATRIX.shape)
    assert cupy_sparse.csr_matrix(wide).copy().indptr.dtype == np.int64
    assert cupy_sparse.issparse(wide)
    assert not isinstance(wide, cupy_sparse.spmatrix)


# Other libraries


def upload_dense(matrix):
    return cp.asarray(matrix.toarray())


def to_dense(device):
    host = device.get()
    return host.toarray() if scipy.sparse.issparse(host) else host


UPLOADS = [upload_dense, cupy_sparse.csr_matrix, cupy_sparse.csc_matrix]


def dask_array(upload):
    host = da.from_array(MATRIX, chunks=(10, -1), asarray=False)
    return host.map_blocks(upload, meta=upload(MATRIX[:0, :0]))


@pytest.mark.parametrize("upload", UPLOADS)
def test_pickle(upload):
    restored = pickle.loads(pickle.dumps(upload(MATRIX)))
    assert type(restored).__module__.startswith("cupy")
    assert cp.get_array_module(restored) is cp
    np.testing.assert_array_equal(to_dense(restored), MATRIX.toarray())


@pytest.mark.parametrize("upload", UPLOADS)
def test_anndata_holds_and_subsets_device_data(upload):
    keep = np.arange(MATRIX.shape[1]) % 3 == 0
    adata = anndata.AnnData(X=upload(MATRIX))
    for subset in (adata[:, keep], adata[:, keep].copy()):
        np.testing.assert_array_equal(to_dense(subset.X), MATRIX.toarray()[:, keep])


@pytest.mark.parametrize("upload", UPLOADS)
def test_dask_array_of_device_chunks(upload):
    array = dask_array(upload)
    np.testing.assert_array_equal(to_dense(array.compute()), MATRIX.toarray())
    chunk = array.to_delayed()[1, 0].compute()
    np.testing.assert_array_equal(to_dense(chunk), MATRIX[10:20].toarray())


def test_device_chunks_cross_processes():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert all(client.run(emulator.install).values())
        for upload in UPLOADS:
            result = dask_array(upload).compute()
            np.testing.assert_array_equal(to_dense(result), MATRIX.toarray())


@pytest.mark.parametrize(
    ("wait", "is_enough"),
    [
        (lambda stream, before, after: after.synchronize(), True),
        (lambda stream, before, after: stream.synchronize(), True),
        (lambda stream, before, after: cp.cuda.Device().synchronize(), True),
        (lambda stream, before, after: before.synchronize(), False),
        (lambda stream, before, after: cp.cuda.Stream().synchronize(), False),
    ],
)
@pytest.mark.parametrize("reuse", ["overwritten", "freed"])
def test_pinned_memory_is_busy_until_its_copy_is_awaited(wait, is_enough, reuse):
    pinned, target = cupyx.empty_pinned(8, np.int32), cp.empty(4, np.int32)
    pinned[:] = range(8)
    with cp.cuda.Stream(non_blocking=True) as stream:
        before = stream.record()
        target.set(pinned[2:6])
        wait(stream, before, stream.record())
    assert target.tolist() == [2, 3, 4, 5]
    if reuse == "freed":
        del pinned
    else:
        pinned[5] = 0
    with nullcontext() if is_enough else pytest.raises(emulator.PinnedMemoryError, match=reuse):
        stream.synchronize()


def test_the_current_stream_belongs_to_a_thread():
    with cp.cuda.Stream() as stream, ThreadPoolExecutor(1) as pool:
        assert cp.cuda.get_current_stream() == stream
        assert pool.submit(cp.cuda.get_current_stream).result() == cp.cuda.Stream.null
