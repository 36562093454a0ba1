// Warp and search helpers. The launcher defines the constants of glp_gpu/backends/contracts.

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline double not_a_number() { return __longlong_as_double(0x7ff8000000000000LL); }

// These give every lane the same result.
__device__ inline double warp_sum(double value) {
  for (int step = WARP / 2; step > 0; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

__device__ inline int warp_max(int value) {
  for (int step = WARP / 2; step > 0; step /= 2) {
    value = max(value, __shfl_xor_sync(ALL_LANES, value, step));
  }
  return value;
}

__device__ inline int warp_min(int value) { return -warp_max(-value); }

// The first position in [low, high) where `holds` stops being true, or `high`.
template <class Predicate>
__device__ __forceinline__ int partition_point(int low, int high, Predicate holds) {
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (holds(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}
