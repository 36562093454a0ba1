// Looks for repeated indices within a line, with one bit a place in shared memory. Each team has
// `n_words` words, and reads a line once for each range of places that they cover.
// It returns at once unless the sums met unsorted indices, so the host never has to ask.
#include "common.cuh"
#include "lines.cuh"

template <class Value, class Index, bool DENSE>
__global__ void __launch_bounds__(256)
find_duplicates(const Value* values, const Index* indices, const long long* pointers,
                long long n_stored, int width, int n_lines, bool by_cell, int n_words,
                unsigned* faults) {
  extern __shared__ unsigned seen_by_team[];
  if (!__syncthreads_or(threadIdx.x == 0 && (atomicOr(faults, 0u) & FAULT_UNSORTED))) return;
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  auto wait_for_team = [&] { by_cell ? __syncwarp() : __syncthreads(); };
  bool repeated = false;
  for_each_line(n_lines, by_cell, [&](int line, int member, int team) {
    unsigned* seen = seen_by_team + threadIdx.x / team * n_words;
    for (int first = 0; first < width; first += 32 * n_words) {
      for (int word = member; word < n_words; word += team) seen[word] = 0;
      wait_for_team();
      lines.walk(line, member, team, [&](int place, Value) {
        if (place < first || place - first >= 32 * n_words) return;
        const unsigned bit = 1u << place % 32;
        if (atomicOr(seen + (place - first) / 32, bit) & bit) repeated = true;
      });
      wait_for_team();
    }
  });
  if (repeated) atomicOr(faults, (unsigned)FAULT_DUPLICATES);
}
