// A keyed permutation, which each cell works out for itself. A thread a cell.
#include "common.cuh"

constexpr unsigned long long GOLDEN = 0x9E3779B97F4A7C15ULL, SCRAMBLE = 0xBF58476D1CE4E5B9ULL;

// A Feistel network permutes the numbers of `n_bits`. It is repeated until one is in range.
__device__ unsigned shuffled(unsigned place, unsigned size, unsigned long long key) {
  const int n_bits = max(2, 32 - __clz((int)size - 1));
  do {
    int low_bits = n_bits / 2;
    unsigned long long salt = key;
    for (int round = 0; round < SHUFFLE_ROUNDS; round++) {
      const int high_bits = n_bits - low_bits;
      const unsigned low = place & ((1u << low_bits) - 1);
      salt += GOLDEN;
      unsigned long long mixed = (low + salt) * GOLDEN;
      mixed = (mixed ^ (mixed >> 32)) * SCRAMBLE;
      place = (low << high_bits) | ((place >> low_bits) ^ (unsigned)(mixed >> (64 - high_bits)));
      low_bits = high_bits;
    }
  } while (place >= size);
  return place;
}

extern "C" __global__ void __launch_bounds__(256)
deal_cells(const long long* cells, const long long* starts, const long long* first_groups,
           const long long* n_groups, const unsigned long long* keys, int n_runs, int* group_of) {
  const long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= starts[n_runs]) return;
  const int run = partition_point(0, n_runs, [&](int r) { return starts[r + 1] <= at; });
  const unsigned size = (unsigned)(starts[run + 1] - starts[run]), choices = (unsigned)n_groups[run];
  const unsigned turn = choices > 1 ? shuffled((unsigned)(at - starts[run]), size, keys[run]) : 0;
  group_of[cells ? cells[at] : at] = (int)(first_groups[run] + turn % choices);
}
