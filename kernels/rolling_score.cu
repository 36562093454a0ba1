// Each gene's z-score among its neighbours in x. A thread a gene; the grid's y counts samples.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(128)
rolling_score(const double* stack, const double* y, const long long* sizes, long long n_genes,
              double* scores) {
  const long long row = blockIdx.y * n_genes;
  const int gene = blockIdx.x * blockDim.x + threadIdx.x, n = (int)sizes[blockIdx.y];
  if (gene >= n_genes) return;
  if (gene >= n) {
    scores[row + gene] = not_a_number();
    return;
  }
  const double* excess = stack + row;
  const int low = max(gene - SCORE_REACH, 0), high = min(gene + SCORE_REACH, n - 1);
  const double own = excess[gene], size = high - low + 1;
  double total = 0, squares = 0;
  for (int other = low; other <= high; other++) {
    const double offset = excess[other] - own;  // about a member, so that little cancels
    total += offset;
    squares += offset * offset;
  }
  const double sd = sqrt(fmax(squares - total * total / size, 0.0) / (size - 1));
  scores[row + gene] = sd > 1e-9 * y[row + gene] ? -total / size / sd : 0.0;
}
