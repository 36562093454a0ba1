// Reading and checking the lines of a block: its cells, or its genes.

constexpr long long MAX_LINE_LENGTH = 1LL << 30;

template <class Value, class Index, bool DENSE>
struct Lines {
  const Value* values;
  const Index* indices;
  const long long* pointers;
  long long n_stored;
  int width;

  // A team of threads calls `visit(place, value)` for each non-zero with a valid place.
  // Returns the faults of the line's structure that this thread saw.
  template <class Visit>
  __device__ __forceinline__ unsigned walk(int line, int member, int team, Visit visit) const {
    // Loads are issued in bursts: one block on a multiprocessor needs many bytes in flight.
    constexpr int BURST = sizeof(Value) + sizeof(Index) > 8 ? 4 : 8;
    const long long start = DENSE ? (long long)line * width : pointers[line];
    const long long stop = DENSE ? start + width : pointers[line + 1];
    if (start < 0 || stop < start || stop > n_stored || stop - start > MAX_LINE_LENGTH) {
      return FAULT_BAD_POINTER;
    }
    const int length = (int)(stop - start);
    const Value* __restrict__ line_values = values + start;
    const Index* __restrict__ line_indices = DENSE ? nullptr : indices + start;
    unsigned faults = 0;
    for (int first = member; first < length; first += BURST * team) {
      Value value[BURST];
      Index place[BURST], previous[BURST];
#pragma unroll
      for (int j = 0; j < BURST; j++) {
        const int k = min(first + j * team, length - 1);
        value[j] = __ldg(line_values + k);
        if constexpr (!DENSE) {
          place[j] = __ldg(line_indices + k);
          previous[j] = __ldg(line_indices + max(k - 1, 0));
        }
      }
#pragma unroll
      for (int j = 0; j < BURST; j++) {
        const int k = first + j * team;
        if (k >= length) break;
        if constexpr (!DENSE) {
          if (k > 0 && place[j] <= previous[j]) faults |= FAULT_UNSORTED;
          if ((unsigned long long)place[j] >= (unsigned long long)width) {
            faults |= FAULT_BAD_INDEX;
            continue;
          }
        }
        if (value[j] != 0) visit(DENSE ? k : (int)place[j], value[j]);
      }
    }
    return faults;
  }
};

__device__ __forceinline__ unsigned value_fault(double value, bool whole_numbers) {
  if (value - value != 0) return FAULT_NOT_FINITE;
  if (value < 0) return FAULT_NEGATIVE;
  if (value > MAX_VALUE) return FAULT_TOO_LARGE;
  return whole_numbers && floor(value) != value ? FAULT_FRACTIONAL : 0;
}

// Deals lines to warps if they are cells, and to whole blocks if they are genes, which are long.
template <class Work>
__device__ __forceinline__ void for_each_line(int n_lines, bool by_cell, Work work) {
  const int team = by_cell ? WARP : (int)blockDim.x;
  const int teams = (int)blockDim.x / team;
  const int first = (int)blockIdx.x * teams + (int)threadIdx.x / team;
  for (int line = first; line < n_lines; line += (int)gridDim.x * teams) {
    work(line, (int)threadIdx.x % team, team);
  }
}
