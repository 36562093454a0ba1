// The two passes behind a sketch: finding each gene's largest counts, and copying cells.
// They skip what is malformed, which the sums report.
#include "common.cuh"
#include "lines.cuh"

template <class Value, class Index, bool DENSE>
__global__ void __launch_bounds__(256)
keep_largest(const Value* values, const Index* indices, const long long* pointers,
             long long n_stored, int width, int first_line, int n_lines, bool by_cell,
             int first_cell, const bool* wanted, const int* slots, const float* floors, int n_kept,
             long long* largest) {
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  for_each_line(n_lines, by_cell, [&](int offset, int member, int team) {
    const int line = first_line + offset;
    if (by_cell ? !wanted[line] : slots[line] < 0) return;
    lines.walk(line, member, team, [&](int place, Value value) {
      const int cell = by_cell ? line : place, column = by_cell ? place : line;
      const float count = (float)value;
      if (!(count >= floors[column]) || !wanted[cell] || slots[column] < 0) return;
      long long* keys = largest + (long long)slots[column] * n_kept;
      long long key = (long long)(COUNT_KEY_BASE - __float_as_int(count)) << 32;
      key |= first_cell + cell;
      if (key >= atomicMin(keys + n_kept - 1, (long long)NO_KEY)) return;  // this only reads
      // Each place keeps the lower key and hands the higher one on, which sorts them in any order.
      for (int at = 0; at < n_kept && key != NO_KEY; at++) key = max(key, atomicMin(keys + at, key));
    });
  });
}

// Advances each gene's cursor past its values. With `rows`, it writes them there, as floats or as
// doubles. Without, it counts those that are no floats.
template <class Value, class Index, bool DENSE>
__global__ void __launch_bounds__(256)
copy_cells(const Value* values, const Index* indices, const long long* pointers,
           long long n_stored, int width, int n_lines, bool by_cell, const int* row_of,
           unsigned long long* cursors, unsigned long long* n_inexact, int* rows, float* floats,
           double* doubles) {
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  bool inexact = false;
  for_each_line(n_lines, by_cell, [&](int line, int member, int team) {
    if (by_cell && row_of[line] < 0) return;
    lines.walk(line, member, team, [&](int place, Value value) {
      const int row = row_of[by_cell ? line : place];
      if (row < 0) return;
      const unsigned long long at = atomicAdd(cursors + (by_cell ? place : line), 1ULL);
      inexact |= (double)(float)value != (double)value;
      if (rows) rows[at] = row;
      if (floats) floats[at] = (float)value;
      if (doubles) doubles[at] = (double)value;
    });
  });
  if (inexact && !rows) atomicAdd(n_inexact, 1ULL);
}
