// Finding each cell's nearest others in a sketch, and how much they agree on each gene.
#include "common.cuh"

// A warp a row of `dots`. Lane j holds the j-th lowest key so far; more than 32 take more rounds.
extern "C" __global__ void __launch_bounds__(256)
find_nearest(const double* dots, const double* lengths, int n_points, int first, int n_rows, int k,
             int* neighbors) {
  const int row = (int)((blockIdx.x * blockDim.x + threadIdx.x) / WARP), lane = threadIdx.x % WARP;
  if (row >= n_rows) return;
  const int point = first + row;
  const double* own_dots = dots + (long long)row * n_points;
  const double own_length = lengths[point];
  long long taken = -1;
  for (int n_found = 0; n_found < k; n_found += WARP) {
    const int n_wanted = min(k - n_found, WARP);
    long long held = NO_KEY, worst = NO_KEY;
    for (int start = 0; start < n_points; start += WARP) {
      const int other = start + lane;
      long long key = NO_KEY;
      if (other < n_points && other != point) {
        const double distance = own_length + lengths[other] - 2 * own_dots[other];
        key = (long long)rint(max(distance, 0.0)) << NEIGHBOR_ROW_BITS | other;
      }
      unsigned nearer = __ballot_sync(ALL_LANES, key < worst && key > taken);
      if (!nearer) continue;
      for (; nearer; nearer &= nearer - 1) {
        const long long entering = __shfl_sync(ALL_LANES, key, __ffs(nearer) - 1);
        const long long before = __shfl_up_sync(ALL_LANES, held, 1);
        if (entering < held) held = lane > 0 ? max(entering, before) : entering;
      }
      worst = __shfl_sync(ALL_LANES, held, n_wanted - 1);
    }
    if (lane < n_wanted) {
      neighbors[(long long)point * k + n_found + lane] = held & ((1 << NEIGHBOR_ROW_BITS) - 1);
    }
    taken = worst;
  }
}

struct Links {
  const long long* pointers;
  const int* batches;
  const double* n_edges;

  // The sum of the batch means at the other ends of a row's edges.
  __device__ double linked(int row, const double* means) const {
    double total = 0;
    for (long long at = pointers[row]; at < pointers[row + 1]; at++) {
      total += n_edges[at] * means[batches[at]];
    }
    return total;
  }
};

// A block takes one gene after another, and spreads its levels L over a zeroed row of `scratch`.
// Over the edges, Σ (L − m)(L' − m') = Σ LL' − Σ (Lm' + mL') + Σ mm', which skips the zeros.
extern "C" __global__ void __launch_bounds__(512)
add_agreement(const float* floats, const double* doubles, const int* cells,
              const long long* pointers, const long long* columns, int n_genes,
              const double* scales, const int* neighbors, int n_cells, int k, const int* batch_of,
              const double* batch_sizes, int n_batches, const long long* cell_pointers,
              const int* cell_batches, const double* cell_n_edges, const long long* batch_pointers,
              const int* batch_batches, const double* batch_n_edges, double* scratch,
              double* sums) {
  const Links cell_links{cell_pointers, cell_batches, cell_n_edges};
  const Links batch_links{batch_pointers, batch_batches, batch_n_edges};
  double* levels = scratch + (long long)blockIdx.x * (n_cells + n_batches);
  double* means = levels + n_cells;
  const int member = threadIdx.x, team = blockDim.x;
  for (int gene = blockIdx.x; gene < n_genes; gene += gridDim.x) {
    const long long start = pointers[columns[gene]], stop = pointers[columns[gene] + 1];
    const bool warp_has_work = member - member % WARP < max(stop - start, (long long)n_batches);
    double total = 0, squares = 0, explained = 0, products = 0;
    for (long long at = start + member; at < stop; at += team) {
      const int cell = cells[at];
      const double level = log1p((floats ? (double)floats[at] : doubles[at]) * scales[cell]);
      levels[cell] = level;
      total += level;
      squares += level * level;
      if (n_batches > 1) atomicAdd(means + batch_of[cell], level);
    }
    if (n_batches == 1 && warp_has_work) {  // or all threads would queue for one address
      total = warp_sum(total);
      if (member % WARP == 0) atomicAdd(means, total);
    }
    __syncthreads();
    for (int batch = member; batch < n_batches; batch += team) {
      explained += means[batch] * means[batch] / batch_sizes[batch];
      means[batch] /= batch_sizes[batch];
    }
    __syncthreads();
    for (int batch = member; batch < n_batches; batch += team) {
      // Each edge is among the links of both its ends.
      if (means[batch] != 0) products += means[batch] * batch_links.linked(batch, means) / 2;
    }
    for (long long at = start + member; at < stop; at += team) {
      const int cell = cells[at];
      double around = 0;
      for (int j = 0; j < k; j++) around += levels[neighbors[(long long)cell * k + j]];
      products += levels[cell] * (around - cell_links.linked(cell, means));
    }
    __syncthreads();
    for (long long at = start + member; at < stop; at += team) levels[cells[at]] = 0;
    for (int batch = member; batch < n_batches; batch += team) means[batch] = 0;
    if (warp_has_work) {
      const double own[] = {products / k, squares - explained, squares};
      for (int which = 0; which < 3; which++) {
        const double sum = warp_sum(own[which]);
        if (member % WARP == 0) atomicAdd(sums + (long long)which * n_genes + gene, sum);
      }
    }
    __syncthreads();
  }
}
