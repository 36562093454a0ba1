// Which genes lie close enough to the curve, judged by the MAD in a window of genes.
// A wavelet matrix over the residuals' ranks gives the k-th smallest of any range in log n steps,
// so every gene answers for its own window. A level stores, for each 32 genes, their bits and the
// number of ones before them.
#include "common.cuh"

__device__ inline int ones_before(const unsigned* level, int position) {
  const unsigned* word = level + 2 * (position / WARP);
  return (int)word[1] + __popc(word[0] & ((1u << position % WARP) - 1));
}

// A block a sample. `order` sorts the residuals, and `scratch` is samples x 2 x genes.
extern "C" __global__ void __launch_bounds__(1024)
build_wavelet(const long long* order, const long long* sizes, long long n_genes, int n_levels,
              int n_words, int* scratch, unsigned* levels) {
  const long long sample = blockIdx.x;
  const int n = (int)sizes[sample], lane = threadIdx.x % WARP, used_words = n / WARP + 1;
  int* ranks = scratch + 2 * sample * n_genes;
  int* partitioned = ranks + n_genes;
  for (int rank = threadIdx.x; rank < n; rank += blockDim.x) {
    ranks[order[sample * n_genes + rank]] = rank;
  }
  __syncthreads();

  for (int bit = n_levels - 1; bit >= 0; bit--) {
    unsigned* level = levels + 2 * (sample * n_levels + bit) * n_words;
    for (int i = threadIdx.x; i < used_words * WARP; i += blockDim.x) {
      const unsigned bits = __ballot_sync(ALL_LANES, i < n && (ranks[i] >> bit & 1));
      if (lane == 0) level[2 * (i / WARP)] = bits;
    }
    __syncthreads();

    for (int first = 0, carried = 0; threadIdx.x < WARP && first < used_words; first += WARP) {
      const int word = first + lane, own = word < used_words ? __popc(level[2 * word]) : 0;
      int running = own;
      for (int step = 1; step < WARP; step *= 2) {
        const int lower = __shfl_up_sync(ALL_LANES, running, step);
        if (lane >= step) running += lower;
      }
      if (word < used_words) level[2 * word + 1] = carried + running - own;
      carried += __shfl_sync(ALL_LANES, running, WARP - 1);
    }
    __syncthreads();

    const int zeros = n - ones_before(level, n);
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
      const int ones = ones_before(level, i);
      partitioned[ranks[i] >> bit & 1 ? zeros + ones : i - ones] = ranks[i];
    }
    __syncthreads();
    int* spare = ranks;
    ranks = partitioned;
    partitioned = spare;
  }
}

// A thread a gene. The grid's y counts samples.
extern "C" __global__ void __launch_bounds__(128)
find_inliers(const double* stack, const double* y, const double* all_residuals,
             const long long* all_orders, const long long* sizes, const double* n_cells,
             double mads, long long n_genes, int n_levels, int n_words, const unsigned* levels,
             bool* kept) {
  const long long sample = blockIdx.y, row = sample * n_genes;
  const int gene = blockIdx.x * blockDim.x + threadIdx.x, n = (int)sizes[sample];
  if (gene >= n_genes) return;
  const double *x = stack + row, *residuals = all_residuals + row, own = residuals[gene];
  const bool ruled_out = isinf(own) || 100.0 * x[gene] > SATURATED_PERCENT * n_cells[sample];
  if (ruled_out || own <= 0) {
    kept[row + gene] = !ruled_out;
    return;
  }
  auto is_within = [&](double mad) { return !(own > mads * mad + NEGLIGIBLE * y[row + gene]); };

  const double extent = x[n - 1] - x[0], at = x[gene];
  const int start = partition_point(0, gene, [&](int i) { return 10.0 * (at - x[i]) > extent; });
  const int stop = partition_point(gene, n, [&](int i) { return 10.0 * (x[i] - at) <= extent; });

  auto smallest = [&](int k) {
    int low = start, high = stop, rank = 0;
    for (int bit = n_levels - 1; bit >= 0; bit--) {
      const unsigned* level = levels + 2 * (sample * n_levels + bit) * n_words;
      const int ones_low = ones_before(level, low), ones_high = ones_before(level, high);
      const int zeros_inside = (high - low) - (ones_high - ones_low);
      if (k < zeros_inside) {
        low -= ones_low;
        high -= ones_high;
      } else {
        const int zeros = n - ones_before(level, n);
        k -= zeros_inside;
        rank |= 1 << bit;
        low = zeros + ones_low;
        high = zeros + ones_high;
      }
    }
    return residuals[all_orders[row + rank]];
  };

  const int size = stop - start, half = (size - 1) / 2;
  const double median = 0.5 * (smallest(half) + smallest(size / 2));
  // The half + 1 residuals nearest to the median are a run in sorted order, found by bisection.
  // The MAD lies between the distances to the ends of any run of half + 2, which settles most genes
  // within a few steps.
  int first = 0;
  for (int last = size - 1 - half; first < last;) {
    const int middle = first + (last - first) / 2;
    const double under = median - smallest(middle), over = smallest(middle + half + 1) - median;
    if (is_within(fmin(under, over)) || !is_within(fmax(under, over))) {
      kept[row + gene] = is_within(fmin(under, over));
      return;
    }
    if (under > over) {
      first = middle + 1;
    } else {
      last = middle;
    }
  }
  double mad = fmax(median - smallest(first), smallest(first + half) - median);
  if (size % 2 == 0) {
    const double under = first > 0 ? median - smallest(first - 1) : not_a_number();
    const double over =
        first + half + 1 < size ? smallest(first + half + 1) - median : not_a_number();
    mad = 0.5 * (mad + fmin(under, over));  // fmin passes over NaN
  }
  kept[row + gene] = is_within(mad);
}
