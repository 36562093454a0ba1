// Per-gene sums for groups of cells, with the matrix's values and indices checked on the way.
// `table` is rows x genes x terms x 2, and a launch fills the term at `slot`. The grid's y counts
// the layers of `targets`.
#include "common.cuh"
#include "lines.cuh"
#include "terms.cuh"

// A packed word has a count in its top bits and a total in the others, so that a non-zero costs one
// 32-bit atomic in shared memory. A block takes at most PACKED_CELLS cells, so neither overflows.
constexpr int TOTAL_BITS = 20;
constexpr unsigned PACKED_AMOUNT = 256;
static_assert(PACKED_CELLS < (1u << (32 - TOTAL_BITS)));
static_assert(PACKED_CELLS * PACKED_AMOUNT < (1u << TOTAL_BITS));

// The word that a small whole value adds, or 0 for any other value.
template <int TERM, class Value>
__device__ __forceinline__ unsigned packed_word(Value value, float smallest_counted) {
  constexpr float LARGEST = TERM == TERM_COUNTS ? PACKED_AMOUNT : 16;
  const float near = (float)value;
  if (!(near >= 1 && near <= LARGEST)) return 0;
  const unsigned whole = (unsigned)near;
  if ((Value)whole != value) return 0;
  if (TERM == TERM_COUNTS) return (1u << TOTAL_BITS) + whole;
  return (near >= smallest_counted ? 1u << TOTAL_BITS : 0) + whole * whole;
}

// Lines are cells. A block takes a slice of the cells, sorted by group, and a tile of the genes.
// The tiles of a slice are neighbours in the grid, so that they share its reads through L2.
// `cells` lists the cells by group and `starts` each group's first; both are null for one group.
template <class Value, class Index, bool DENSE, int TERM, bool PACKED>
__global__ void __launch_bounds__(1024)
sum_cells(const Value* values, const Index* indices, const long long* pointers, long long n_stored,
          int width, int n_lines, const long long* cells, const long long* starts, int tile_width,
          const short* targets, int n_groups, bool whole_numbers, const double* factors,
          const double* shares, const short* share_rows, const double* clips, double setting, int first_gene,
          long long n_genes, double* table, int n_terms, int slot, unsigned* faults) {
  extern __shared__ __align__(8) unsigned char tile_memory[];
  __shared__ int next_cell;
  unsigned* words = (unsigned*)tile_memory;
  double* pairs = (double*)tile_memory;
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  const TermInputs inputs{factors, shares, share_rows, clips, n_genes, setting};
  const float smallest_counted = (float)-floor(-fmin(setting, 1e6));

  const int n_tiles = (width + tile_width - 1) / tile_width;
  const int tile_start = (int)blockIdx.x % n_tiles * tile_width;
  const int tile_size = min(tile_width, width - tile_start);
  const int first_used = starts ? (int)starts[0] : 0;
  const long long n_used = n_lines - first_used;
  const int slice = (int)blockIdx.x / n_tiles, n_slices = (int)gridDim.x / n_tiles;
  const int slice_stop = first_used + (int)(n_used * (slice + 1) / n_slices);
  const int lane = threadIdx.x % WARP;
  unsigned found = 0;

  for (int start = first_used + (int)(n_used * slice / n_slices), stop; start < slice_stop;
       start = stop) {
    const int group =
        starts ? partition_point(0, n_groups, [&](int g) { return starts[g + 1] <= start; }) : 0;
    stop = starts ? min(slice_stop, (int)starts[group + 1]) : slice_stop;
    const int row = targets ? targets[(long long)blockIdx.y * n_groups + group] : group;
    if (row < 0) continue;
    double* first = table + 2 * ((row * n_genes + first_gene + tile_start) * n_terms + slot);
    auto sums = [=](int i) { return first + 2 * i * n_terms; };

    for (int i = threadIdx.x; i < tile_size; i += blockDim.x) {
      if (PACKED) {
        words[i] = 0;
      } else {
        pairs[2 * i] = pairs[2 * i + 1] = 0;
      }
    }
    if (threadIdx.x == 0) next_cell = start;
    __syncthreads();

    for (;;) {  // warps claim cells one by one, since cells differ widely in length
      const int at = __shfl_sync(ALL_LANES, lane == 0 ? atomicAdd(&next_cell, 1) : 0, 0);
      if (at >= stop) break;
      const int cell = cells ? (int)cells[at] : at;
      const unsigned structure = lines.walk(cell, lane, WARP, [&](int gene, Value value) {
        const int i = gene - tile_start;
        if ((unsigned)i >= (unsigned)tile_size) return;
        if constexpr (PACKED) {
          if (const unsigned word = packed_word<TERM>(value, smallest_counted)) {
            atomicAdd(words + i, word);
            return;
          }
        }
        if (const unsigned fault = value_fault((double)value, whole_numbers)) {
          found |= fault;
          return;
        }
        const Pair pair = inputs.pair<TERM>((double)value, cell, row, first_gene + gene);
        if constexpr (PACKED) {  // the rare large amount goes straight to global memory
          atomicAdd(words + i, pair.first != 0 ? 1u << TOTAL_BITS : 0u);
          atomicAdd(sums(i) + 1, pair.second);
        } else {
          add_pair(pairs + 2 * i, pair);
        }
      });
      found |= structure;
    }
    __syncthreads();

    for (int i = threadIdx.x; i < tile_size; i += blockDim.x) {
      if (PACKED) {
        const unsigned word = words[i];
        add_pair(sums(i), {(double)(word >> TOTAL_BITS), (double)(word % (1u << TOTAL_BITS))});
      } else {
        add_pair(sums(i), {pairs[2 * i], pairs[2 * i + 1]});
      }
    }
  }
  if (found) atomicOr(faults, found);
}

// Lines are genes. A block takes a gene and, by the grid's z, a tile of the table's rows.
// A thread adds in registers for as long as its cells stay in one row.
template <class Value, class Index, bool DENSE, int TERM>
__global__ void __launch_bounds__(256)
sum_genes(const Value* values, const Index* indices, const long long* pointers, long long n_stored,
          int width, int n_rows, const short* labels, int tile_height, const short* targets,
          int n_groups, bool whole_numbers, const double* factors, const double* shares, const short* share_rows,
          const double* clips, double setting, int first_gene, long long n_genes, double* table,
          int n_terms, int slot, unsigned* faults) {
  extern __shared__ __align__(8) unsigned char tile_memory[];
  double* pairs = (double*)tile_memory;
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  const TermInputs inputs{factors, shares, share_rows, clips, n_genes, setting};
  const int gene = first_gene + (int)blockIdx.x;
  const int tile_start = (int)blockIdx.z * tile_height;
  const int tile_size = min(tile_height, n_rows - tile_start);

  for (int i = threadIdx.x; i < 2 * tile_size; i += blockDim.x) pairs[i] = 0;
  __syncthreads();

  unsigned found = 0;
  int held_row = tile_start;
  Pair held{0.0, 0.0};
  const unsigned structure =
      lines.walk(blockIdx.x, threadIdx.x, blockDim.x, [&](int cell, Value value) {
        int row = labels ? labels[cell] : 0;
        if (targets && row >= 0) row = targets[(long long)blockIdx.y * n_groups + row];
        if (row < tile_start || row >= tile_start + tile_size) return;
        if (const unsigned fault = value_fault((double)value, whole_numbers)) {
          found |= fault;
          return;
        }
        if (row != held_row) {
          add_pair(pairs + 2 * (held_row - tile_start), held);
          held_row = row;
          held = {0.0, 0.0};
        }
        const Pair pair = inputs.pair<TERM>((double)value, cell, row, gene);
        held = {held.first + pair.first, held.second + pair.second};
      });
  add_pair(pairs + 2 * (held_row - tile_start), held);
  __syncthreads();

  for (int i = threadIdx.x; i < tile_size; i += blockDim.x) {
    double* sums = table + 2 * (((tile_start + i) * n_genes + gene) * n_terms + slot);
    add_pair(sums, {pairs[2 * i], pairs[2 * i + 1]});
  }
  if (found | structure) atomicOr(faults, found | structure);
}
