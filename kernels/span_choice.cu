// Choosing each sample's span by BIC, and copying out the winner's curve. A block a sample.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(1024)
choose_span(const double* y, const long long* sizes, const double* n_cells, long long n_genes,
            const double* spans, const double* positions, const double* radii, const int* counts,
            int n_spans, int capacity, const double* fits, const double* rss, const double* trace,
            double* bic, double* best_span, double* best_positions, double* best_radii,
            int* best_count, double* best_fits, bool* is_unusable, bool* is_exact) {
  __shared__ double squares_by_warp[1024 / WARP];
  __shared__ long long winner;
  const long long sample = blockIdx.x, first = sample * n_spans, end = first + n_spans;
  const double n = (double)sizes[sample];

  double squares = 0;
  for (int i = threadIdx.x; i < sizes[sample]; i += blockDim.x) {
    squares += y[sample * n_genes + i] * y[sample * n_genes + i];
  }
  squares = warp_sum(squares);
  if (threadIdx.x % WARP == 0) squares_by_warp[threadIdx.x / WARP] = squares;
  for (long long curve = first + threadIdx.x; curve < end; curve += blockDim.x) {
    const double mean_square = rss[curve] / (n_cells[sample] * n_cells[sample]) / n;
    bic[curve] = n * log(fmax(mean_square, 1e-300)) + log(n) * trace[curve];
  }
  __syncthreads();

  if (threadIdx.x == 0) {
    double lowest = not_a_number();
    for (long long curve = first; curve < end; curve++) lowest = fmin(lowest, bic[curve]);
    long long best = first;
    for (long long curve = end - 1; curve >= first; curve--) {
      if (bic[curve] <= lowest + BIC_TIE) best = curve;
    }
    for (int warp = 1; warp < blockDim.x / WARP; warp++) squares += squares_by_warp[warp];
    winner = best;
    best_span[sample] = spans[best];
    best_count[sample] = counts[best];
    is_unusable[sample] = counts[best] == 0;
    is_exact[sample] = rss[best] <= EXACT_FIT * squares;
  }
  __syncthreads();

  const long long from = winner * capacity, to = sample * capacity;
  for (int k = threadIdx.x; k < counts[winner]; k += blockDim.x) {
    best_positions[to + k] = positions[from + k];
    best_radii[to + k] = radii[from + k];
  }
  for (int i = threadIdx.x; i < counts[winner] * N_COEFFICIENTS; i += blockDim.x) {
    best_fits[to * N_COEFFICIENTS + i] = fits[from * N_COEFFICIENTS + i];
  }
}
