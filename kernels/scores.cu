// Blanking the scores that do not count, and adding up the others.
#include "common.cuh"

// A block a sample.
extern "C" __global__ void __launch_bounds__(1024)
blank_unscored(const double* scores, const bool* eligible, const long long* status,
               long long if_no_genes, long long n_genes, double* blanked, long long* new_status) {
  const long long sample = blockIdx.x, row = sample * n_genes;
  const bool is_scored = status[sample] == 0;
  bool has_genes = false;
  for (long long at = row + threadIdx.x; at < row + n_genes; at += blockDim.x) {
    has_genes |= eligible[at];
    blanked[at] = is_scored && eligible[at] ? scores[at] : not_a_number();
  }
  has_genes = __syncthreads_or(has_genes);
  if (threadIdx.x == 0) new_status[sample] = has_genes ? status[sample] : if_no_genes;
}

// A thread a gene. The grid's y counts draws.
extern "C" __global__ void __launch_bounds__(128)
add_scores(const double* scores, const long long* rows, long long n_voters, long long n_genes,
           double* sums, int* counts) {
  const int gene = blockIdx.x * blockDim.x + threadIdx.x;
  if (gene >= n_genes) return;
  const long long draw = blockIdx.y, at = draw * n_genes + gene;
  double sum = sums[at];
  int count = counts[at];
  for (long long voter = 0; voter < n_voters; voter++) {
    const long long row = rows[draw * n_voters + voter];
    const double score = row < 0 ? not_a_number() : scores[row * n_genes + gene];
    if (isnan(score)) continue;
    sum += score;
    count++;
  }
  sums[at] = sum;
  counts[at] = count;
}
