// Each gene's z-score among its neighbours in x. A thread a gene; the grid's y counts samples.
#include "common.cuh"

constexpr int THREADS = 128;

extern "C" __global__ void __launch_bounds__(THREADS)
rolling_score(const double* y, const double* trend, const long long* sizes,
              const long long* places, long long n_genes, double* scores) {
  __shared__ double excess[THREADS + 2 * SCORE_REACH];  // of the genes from `origin` on
  const long long row = blockIdx.y * n_genes;
  const int first = blockIdx.x * THREADS, origin = first - SCORE_REACH;
  const int gene = first + threadIdx.x, n = (int)sizes[blockIdx.y];
  const int end = min(first + THREADS + SCORE_REACH, n);
  for (int other = max(origin, 0) + (int)threadIdx.x; other < end; other += THREADS) {
    excess[other - origin] = y[row + other] - trend[row + other];
  }
  __syncthreads();
  if (gene >= n_genes) return;
  double& score = scores[places[row + gene]];
  if (gene >= n) {
    score = not_a_number();
    return;
  }
  const int low = max(gene - SCORE_REACH, 0), high = min(gene + SCORE_REACH, n - 1);
  const double own = excess[gene - origin], size = high - low + 1;
  double total = 0, squares = 0;
  for (int other = low; other <= high; other++) {
    const double offset = excess[other - origin] - own;  // about a member, so that little cancels
    total += offset;
    squares += offset * offset;
  }
  const double sd = sqrt(fmax(squares - total * total / size, 0.0) / (size - 1));
  score = sd > NEGLIGIBLE * y[row + gene] ? -total / size / sd : 0.0;
}
