// Per-gene sums for groups of cells, with the matrix's values and indices checked on the way.
// `table` is rows x genes x terms x 2, and one launch fills all of TERMS from one read. The grid's
// y counts the layers of `targets`.
#include "common.cuh"
#include "lines.cuh"
#include "terms.cuh"
#include "tile.cuh"

// In place of a cell's splits: its genes are in no order, so every tile must read all of it.
constexpr int NOT_SPLIT = -1;

// A thread a cell. Finds by bisection where each tile but the first starts in a cell's entries.
// The splits never decrease, so each entry is read once even if a cell's disorder goes unnoticed.
template <class Value, class Index, bool DENSE>
__global__ void __launch_bounds__(256)
split_cells(const Value* values, const Index* indices, const long long* pointers,
            long long n_stored, int width, int n_lines, int tile_width, int n_tiles, int* splits) {
  const int cell = (int)(blockIdx.x * blockDim.x + threadIdx.x);
  if (cell >= n_lines) return;
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  const Span span = lines.span_of(cell);
  int* own = splits + (long long)cell * (n_tiles - 1);
  bool looks_sorted = true;
  long long seen_below = 0;
  for (int tile = 1, split = 0; tile < n_tiles; tile++) {
    long long seen_above = width;
    own[tile - 1] = split = partition_point(split, span.length, [&](int position) {
      const long long gene = (long long)indices[span.start + position];
      looks_sorted &= seen_below <= gene && gene <= seen_above;
      (gene < tile * tile_width ? seen_below : seen_above) = gene;
      return gene < tile * tile_width;
    });
  }
  for (int tile = 1; !looks_sorted && tile < n_tiles; tile++) own[tile - 1] = NOT_SPLIT;
}

// The geometric mean of the lanes' usable scales, or 1 if there is none.
__device__ __forceinline__ double typical_scale(double scale) {
  const bool usable = scale > 0x1p-100 && scale < 0x1p100;
  const int n_usable = __popc(__ballot_sync(ALL_LANES, usable));
  return exp2(warp_sum(usable ? log2(scale) : 0.0) / max(n_usable, 1));
}

// Lines are cells. A thread block takes a slice of the cells and a tile of the genes, and `team`
// lanes share a cell. With several groups, `cells` lists the cells by group and `starts` has each
// group's first. With one, both are null, and `in_group`, if any, is negative for cells left out.
template <class Value, class Index, bool DENSE, unsigned TERMS>
__global__ void __launch_bounds__(1024)
sum_cells(const Value* values, const Index* indices, const long long* pointers, long long n_stored,
          int width, int n_lines, int team, int tile_width, int n_tiles, const int* splits,
          const long long* cells, const long long* starts, const short* in_group,
          const short* targets, int n_groups, bool whole_numbers, double min_count,
          double overdispersion, const double* cell_scales, const double* cell_totals,
          const double* clips, const double* shares, const short* share_rows, int first_gene,
          long long n_genes, double* table, unsigned* faults) {
  extern __shared__ __align__(8) unsigned tile_words[];
  __shared__ int next_cell;
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  using Place = typename Lines<Value, Index, DENSE>::Place;
  const TermInputs<TERMS> inputs{min_count, overdispersion, cell_scales, cell_totals, clips,
                                 shares,    share_rows,     first_gene,  n_genes};
  const unsigned least_passing = (unsigned)ceil(fmin(fmax(min_count, 0.0), 1e6));

  // The tiles of a slice are neighbours in the grid, so that what they both read is still in L2.
  const int tile = (int)blockIdx.x % n_tiles, tile_start = tile * tile_width;
  const int tile_size = min(tile_width, width - tile_start);
  const int slice = (int)blockIdx.x / n_tiles, n_slices = (int)gridDim.x / n_tiles;
  const int first_used = starts ? (int)starts[0] : 0;
  const long long n_used = n_lines - first_used;
  const int slice_start = first_used + (int)(n_used * slice / n_slices);
  const int slice_stop = first_used + (int)(n_used * (slice + 1) / n_slices);
  const int lane = threadIdx.x % WARP, member = lane & (team - 1);
  const int cells_per_warp = WARP / team, own_of_warp = lane / team;
  unsigned found = 0;

  // Each turn sums the slice's cells of one group.
  for (int start = slice_start, stop; start < slice_stop; start = stop) {
    const int group =
        starts ? partition_point(0, n_groups, [&](int g) { return starts[g + 1] <= start; }) : 0;
    stop = starts ? min(slice_stop, (int)starts[group + 1]) : slice_stop;
    const int row = targets ? targets[(long long)blockIdx.y * n_groups + group] : group;
    if (row < 0) continue;
    const long long first_pair = (row * n_genes + first_gene + tile_start) * count_terms(TERMS);
    TileSums<TERMS> sums{tile_words, tile_width, tile_size, table + 2 * first_pair, min_count > 0};
    if constexpr ((TERMS & SCALED_TERMS) != 0) {
      const int at = start + (stop - start) * lane / WARP, cell = cells ? (int)cells[at] : at;
      sums.choose_units(typical_scale(in_group && in_group[cell] < 0 ? 0.0 : cell_scales[cell]));
    }
    sums.clear();
    if (threadIdx.x == 0) next_cell = start;
    __syncthreads();

    for (;;) {  // warps claim cells as they go, since cells differ widely in length
      const int claimed =
          __shfl_sync(ALL_LANES, lane == 0 ? atomicAdd(&next_cell, cells_per_warp) : 0, 0);
      if (claimed >= stop) break;
      const int at = min(claimed + own_of_warp, stop - 1), cell = cells ? (int)cells[at] : at;
      const int label = in_group ? in_group[cell] : 0;
      const CellTerms terms = inputs.of(cell, row);
      Span span = lines.span_of(cell);
      // The tile reads other tiles' genes too, and ignores them, unless the cell is split.
      bool is_split = false;
      if constexpr (DENSE) {
        span = span.between(tile_start, tile_start + tile_size);
      } else if (splits) {
        const int* own = splits + (long long)cell * (n_tiles - 1);
        const int from = tile > 0 ? own[tile - 1] : 0;
        const int to = tile < n_tiles - 1 ? own[tile] : span.length;
        is_split = from != NOT_SPLIT && to != NOT_SPLIT;
        if (is_split) span = span.between(from, to);
      }
      if (label < 0 || claimed + own_of_warp >= stop) span = {0, 0, 0, 0};

      auto quick = [&](Place place, Value value, auto pass_on) {
        const Place gene = place - tile_start;
        unsigned count;
        if (is_small_count(value, count) & (gene < (Place)tile_size)) {
          sums.add_small_count((int)gene, (int)place, count, least_passing, (double)value, terms);
        } else {
          pass_on();
        }
      };
      auto is_ignored = [&](Place place) {
        return !is_split && place < (Place)width && place - tile_start >= (Place)tile_size;
      };
      auto careful = [&](Place place, Value value) {
        if (place >= (Place)width) {
          found |= FAULT_BAD_INDEX;
          return;
        }
        const int gene = (int)place - tile_start;
        const bool in_tile = gene >= 0 && gene < tile_size;
        if (!in_tile) found |= FAULT_UNSORTED;
        const unsigned fault = value_fault((double)value, whole_numbers);
        found |= fault;
        if (fault || value == 0) return;
        if (in_tile) {
          sums.add_value(gene, (int)place, (double)value, terms);
        } else {
          sums.add_to_table(gene, (int)place, (double)value, terms);
        }
      };
      const unsigned of_span =
          lines.template read<true>(span, member, team, quick, is_ignored, careful);
      found |= of_span;
    }
    __syncthreads();
    sums.flush();
    __syncthreads();
  }
  if (found) atomicOr(faults, found);
}

// Lines are genes. A thread block takes a gene and, by the grid's z, `n_held_rows` table rows.
// A thread adds in registers for as long as its cells stay in one row.
template <class Value, class Index, bool DENSE, unsigned TERMS>
__global__ void __launch_bounds__(256)
sum_genes(const Value* values, const Index* indices, const long long* pointers, long long n_stored,
          int width, int n_rows, int n_held_rows, const short* labels, const short* targets,
          int n_groups, bool whole_numbers, double min_count, double overdispersion,
          const double* cell_scales, const double* cell_totals, const double* clips,
          const double* shares, const short* share_rows, int first_gene, long long n_genes,
          double* table, unsigned* faults) {
  constexpr int N_TERMS = count_terms(TERMS);
  extern __shared__ double row_sums[];  // rows x terms x 2
  const Lines<Value, Index, DENSE> lines{values, indices, pointers, n_stored, width};
  const TermInputs<TERMS> inputs{min_count, overdispersion, cell_scales, cell_totals, clips,
                                 shares,    share_rows,     first_gene,  n_genes};
  const int gene = (int)blockIdx.x, first_row = (int)blockIdx.z * n_held_rows;
  const int n_own_rows = min(n_held_rows, n_rows - first_row);

  for (int i = threadIdx.x; i < 2 * N_TERMS * n_own_rows; i += blockDim.x) row_sums[i] = 0;
  __syncthreads();

  unsigned found = 0;
  int running_row = first_row;
  Pair running[N_TERMS] = {};
  auto put_down_running = [&] {
#pragma unroll
    for (int slot = 0; slot < N_TERMS; slot++) {
      add_pair(row_sums + 2 * ((running_row - first_row) * N_TERMS + slot), running[slot]);
      running[slot] = {0.0, 0.0};
    }
  };
  const unsigned of_line = lines.walk(gene, threadIdx.x, blockDim.x, [&](int cell, Value value) {
    int row = labels ? labels[cell] : 0;
    if (targets && row >= 0) row = targets[(long long)blockIdx.y * n_groups + row];
    if (row < first_row || row >= first_row + n_own_rows) return;
    if (const unsigned fault = value_fault((double)value, whole_numbers)) {
      found |= fault;
      return;
    }
    if (row != running_row) put_down_running();
    running_row = row;
    const CellTerms terms = inputs.of(cell, row);
    for_each_term<TERMS>([&](auto at) {
      const Pair pair = terms.pair<decltype(at)::term>((double)value, gene);
      running[at.slot].first += pair.first;
      running[at.slot].second += pair.second;
    });
  });
  put_down_running();
  __syncthreads();

  for (int i = threadIdx.x; i < N_TERMS * n_own_rows; i += blockDim.x) {
    const long long row = first_row + i / N_TERMS;
    double* sums = table + 2 * ((row * n_genes + first_gene + gene) * N_TERMS + i % N_TERMS);
    add_pair(sums, {row_sums[2 * i], row_sums[2 * i + 1]});
  }
  if (found | of_line) atomicOr(faults, found | of_line);
}
