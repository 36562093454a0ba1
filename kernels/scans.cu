// Two light passes over a block: cell totals, and the values above a threshold.
// They skip what is malformed, which the sums report.
#include "common.cuh"
#include "lines.cuh"

template <class Value, class Index, bool DENSE>
__global__ void __launch_bounds__(256)
total_cells(const Value* values, const Index* indices, const long long* pointers,
            long long n_stored, int width, int n_lines, bool by_cell, const bool* counted,
            double* totals) {
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  for_each_line(n_lines, by_cell, [&](int line, int member, int team) {
    double total = 0;
    lines.walk(line, member, team, [&](int place, Value value) {
      if (counted && !counted[by_cell ? place : line]) return;
      if (by_cell) {
        total += (double)value;
      } else {
        atomicAdd(totals + place, (double)value);
      }
    });
    if (by_cell) {
      total = warp_sum(total);
      if (member == 0) totals[line] += total;
    }
  });
}

// Fills `found` with cell, gene and value as far as `room` goes, and counts all there are.
template <class Value, class Index, bool DENSE>
__global__ void __launch_bounds__(256)
find_above(const Value* values, const Index* indices, const long long* pointers,
           long long n_stored, int width, int n_lines, bool by_cell, const short* labels,
           const double* thresholds, int first_gene, long long n_genes, long long room,
           double* found, unsigned long long* count) {
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  for_each_line(n_lines, by_cell, [&](int line, int member, int team) {
    if (by_cell && labels[line] < 0) return;
    lines.walk(line, member, team, [&](int place, Value value) {
      const int cell = by_cell ? line : place, gene = first_gene + (by_cell ? place : line);
      const int label = labels[cell];
      if (label < 0 || !((double)value > thresholds[label * n_genes + gene])) return;
      const long long slot = (long long)atomicAdd(count, 1ULL);
      if (slot >= room) return;
      found[3 * slot] = cell;
      found[3 * slot + 1] = gene;
      found[3 * slot + 2] = (double)value;
    });
  });
}
