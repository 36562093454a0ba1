// Two light passes over a block: cell totals, and the values above a threshold.
// They skip what is malformed, which the sums report. `team` threads share a line.
#include "common.cuh"
#include "lines.cuh"

// The sum over a team of 2, 4, ... 32 consecutive lanes, for each of them.
__device__ __forceinline__ double team_sum(double value, int team) {
  const unsigned lanes = ALL_LANES >> (WARP - team) << (threadIdx.x % WARP / team * team);
  for (int step = team / 2; step > 0; step /= 2) value += __shfl_xor_sync(lanes, value, step);
  return value;
}

template <class Value, class Index, bool DENSE>
__global__ void __launch_bounds__(256)
total_cells(const Value* values, const Index* indices, const long long* pointers,
            long long n_stored, int width, int n_lines, int team, bool by_cell, const bool* counted,
            double* totals) {
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  deal_lines(n_lines, team, [&](int line, int member, int) {
    if (!by_cell) {
      if (counted && !counted[line]) return;
      lines.walk(line, member, team,
                 [&](int cell, Value value) { atomicAdd(totals + cell, (double)value); });
      return;
    }
    double total = 0;
    if (counted) {
      lines.walk(line, member, team, [&](int gene, Value value) {
        if (counted[gene]) total += (double)value;
      });
    } else {  // as if the line were dense, which leaves the indices unread
      const Lines<Value, int, true> values_alone{values, nullptr, nullptr, n_stored, width};
      values_alone.walk(lines.span_of(line), member, team,
                        [&](int, Value value) { total += (double)value; });
    }
    total = team_sum(total, team);
    if (member == 0) totals[line] += total;
  });
}

// Fills `found` with cell, gene and value as far as `room` goes, and counts all there are.
// `lowest` is a single number that no threshold lies below, which spares most values the look-up.
template <class Value, class Index, bool DENSE>
__global__ void __launch_bounds__(256)
find_above(const Value* values, const Index* indices, const long long* pointers,
           long long n_stored, int width, int n_lines, int team, bool by_cell, const short* labels,
           const double* thresholds, const double* lowest, int first_gene, long long n_genes,
           long long room, double* found, unsigned long long* count) {
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  const double lowest_threshold = *lowest;
  deal_lines(n_lines, team, [&](int line, int member, int) {
    const int label_of_line = by_cell ? labels[line] : 0;
    if (label_of_line < 0) return;
    lines.walk(line, member, team, [&](int place, Value value) {
      if ((double)value <= lowest_threshold) return;
      const int cell = by_cell ? line : place, gene = first_gene + (by_cell ? place : line);
      const int label = by_cell ? label_of_line : labels[cell];
      if (label < 0 || !((double)value > thresholds[label * n_genes + gene])) return;
      const long long slot = (long long)atomicAdd(count, 1ULL);
      if (slot >= room) return;
      found[3 * slot] = cell;
      found[3 * slot + 1] = gene;
      found[3 * slot + 2] = (double)value;
    });
  });
}
